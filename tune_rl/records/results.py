"""What a run leaves behind: its results, their measurements, and its checkpoints."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tune_rl.records.values import Scalar, is_evaluated_key


def checkpoint_number(location: str) -> int:
    """The one in Tune's name for its folder, or -1."""
    found = re.search(r"checkpoint_(\d+)$", location)
    return int(found[1]) if found else -1


class PolicyScore(NamedTuple):
    score: float
    episodes: int | None  # None in a journal that does not say
    interval: list[float] | None
    checks: dict[str, Any]  # its episodes' length, and what simpler policies earn


def episode_deviation(metrics: Mapping[str, Any]) -> float | None:
    """Among the returns behind a result's score. None with fewer than two."""
    error, episodes = metrics.get("score_error"), metrics.get("score_episodes")
    if error is None or not (episodes and math.isfinite(error)):
        return None
    return float(error * math.sqrt(episodes))


@dataclass(eq=False, slots=True)
class Result:
    """One iteration of one trial."""

    trial_id: str
    time: float
    metrics: dict[str, Scalar] = field(repr=False)  # under Tune's flat "a/b" keys
    config: dict[str, Any] = field(repr=False)  # in force during this iteration
    # `timesteps_total`, or the iteration if there is none. An exploit makes it the donor's.
    timesteps: int
    # The steps that this trial took itself. It never falls, and is `timesteps` until an exploit.
    env_steps: int
    offset: int  # of its line in the journal
    previous: "Result | None" = field(repr=False)  # the same trial's result before this one
    exploit: "Exploit | None" = field(repr=False)  # set on the first result after an exploit
    is_evaluated: bool = True  # or else its score repeats that of earlier weights

    @property
    def parent(self) -> "Result | None":
        """The result whose weights this iteration began with."""
        return self.exploit.source if self.exploit else self.previous

    def lineage(self) -> list["Result"]:
        """The iterations that made its weights, through all donors and parents, oldest first."""
        chain = [self]
        while parent := chain[-1].parent:
            chain.append(parent)
        return chain[::-1]

    def value(self, metric: str) -> float:
        """The metric's value, or NaN if it was not reported as a number."""
        value = self.metrics.get(metric)
        return float(value) if isinstance(value, int | float) else math.nan

    def measures(self, metric: str) -> bool:
        """Whether it has a new, finite value of the metric."""
        is_new = self.is_evaluated or not is_evaluated_key(metric)
        return is_new and math.isfinite(self.value(metric))


class Measurement(NamedTuple):
    """A metric's value for the weights of one result. `error` and `episodes` may be NaN."""

    result: Result
    mean: float
    error: float
    episodes: float

    @property
    def step(self) -> int:
        return self.result.timesteps


@dataclass(eq=False, slots=True)
class Exploit:
    """A trial took over a donor's checkpoint, and went on with a new config."""

    checkpoint: "Checkpoint"  # the donor's
    replaced: Result | None  # the trial's own last result
    config: dict[str, Any] = field(repr=False)

    @property
    def source(self) -> Result:
        """The donor's result at that checkpoint."""
        return self.checkpoint.result

    @property
    def donor(self) -> str:
        return self.source.trial_id

    @property
    def timesteps(self) -> int:
        """The step from which the new config applies."""
        return self.source.timesteps


@dataclass(eq=False, slots=True)
class Checkpoint:
    location: str  # an absolute path, or a URI on remote storage
    result: Result

    @property
    def path(self) -> Path | None:
        """None on remote storage."""
        return None if "://" in self.location else Path(self.location)

    def exists(self) -> bool:
        """False once it has been deleted. Remote storage is not asked."""
        return self.path is None or self.path.is_dir()
