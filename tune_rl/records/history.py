"""What a sweep's trials did, as read from its journal."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tune_rl.config.dicts import merge
from tune_rl.config.ranges import Range
from tune_rl.errors import last_frame
from tune_rl.records.constraints import Constraint
from tune_rl.records.effects import Explanation
from tune_rl.records.roles import Role
from tune_rl.records.values import Scalar

Status = Literal["running", "finished", "pruned", "failed", "interrupted"]


class PolicyScore(NamedTuple):
    score: float
    episodes: int | None  # None in a journal that does not say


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

    @property
    def parent(self) -> "Result | None":
        """The result whose weights this iteration began with."""
        return self.exploit.source if self.exploit else self.previous

    def value(self, metric: str) -> float:
        """The metric's value, or NaN if it was not reported as a number."""
        value = self.metrics.get(metric)
        return float(value) if isinstance(value, int | float) else math.nan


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


@dataclass(eq=False)
class Trial:
    id: str
    number: int  # from 0, in the order of starting
    name: str
    start_time: float
    initial_config: dict[str, Any] = field(repr=False)
    config: dict[str, Any] = field(repr=False)  # the latest, with PBT's mutations
    searched: list[str]  # the dotted keys that the searcher chose
    role: Role
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)  # its trainer's, if known
    status: Status = "running"
    stop_reason: str | None = None
    error: str | None = None  # the traceback, if it failed
    retries: int = 0
    end_time: float | None = None
    # What it cost: all environment steps, those that a restart went back on too.
    steps_spent: int = 0
    evaluation_steps: int = 0
    # Oldest first. Results that a restart went back on are gone; those before an exploit stay.
    # A branch begins with copies of its parent's.
    results: list[Result] = field(default_factory=list, repr=False)
    # Every checkpoint ever saved and not overwritten, by location. See `checkpoints`.
    saved: dict[str, Checkpoint] = field(default_factory=dict, repr=False)
    next_exploit: Exploit | None = field(default=None, repr=False)  # made, but not yet trained on

    @property
    def timesteps(self) -> int:
        return self.results[-1].timesteps if self.results else 0

    def in_force(self, config: dict[str, Any] | None = None) -> dict[str, Any]:
        """One of the trial's configs, by default the latest, with its trainer's defaults."""
        return merge(self.defaults, self.config if config is None else config)

    def is_scored(self, metrics: Mapping[str, Scalar]) -> bool:
        """Whether a result's score was measured in its iteration, and not carried over."""
        if metrics.get("evaluation_steps_this_iter") != 0:
            return True
        config = self.defaults | self.config
        return not (config.get("evaluation_schedule") or config.get("evaluation_interval", 1))

    @property
    def cause(self) -> str | None:
        """The line of `error` that names the exception."""
        if not self.error:
            return None
        lines = [line for line in self.error.splitlines() if line.strip()]
        frames = [i for i, line in enumerate(lines) if line.startswith('  File "')]
        after = lines[frames[-1] :] if frames else lines
        return next((line for line in after if not line.startswith(" ")), lines[-1]).strip()

    @property
    def raised_at(self) -> str:
        """The line that raised `error`. tune_rl's own errors say where they arose, and get none."""
        return "" if (self.cause or "").startswith("tune_rl.") else last_frame(self.error or "")

    @property
    def exploits(self) -> list[Exploit]:
        return [result.exploit for result in self.results if result.exploit]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The checkpoints of `results`, oldest first, but for local ones that Tune has deleted."""
        kept = set(self.results)
        return [
            checkpoint
            for checkpoint in sorted(self.saved.values(), key=lambda saved: saved.result.offset)
            if checkpoint.result in kept and checkpoint.exists()
        ]

    def restart_point(self) -> tuple[Checkpoint | None, dict[str, Any]]:
        """The newest checkpoint that the trial can go on from, and the config that goes with it.

        It is a donor's if the trial has saved none since an exploit; None means from the start.
        """
        own = {checkpoint.result: checkpoint for checkpoint in self.checkpoints}
        exploit, config = self.next_exploit, self.config
        for result in reversed(self.results):
            if exploit:
                if exploit.checkpoint.exists():
                    return exploit.checkpoint, exploit.config
                config = result.config
            if result in own:
                return own[result], config
            exploit = result.exploit
        if exploit and exploit.checkpoint.exists():
            return exploit.checkpoint, exploit.config
        return None, self.initial_config

    def last(self, metric: str) -> float:
        """The value in the latest result that has this metric; NaN if none has."""
        latest = (result for result in reversed(self.results) if metric in result.metrics)
        return next((result.value(metric) for result in latest), math.nan)

    def lineage(self) -> list[Result]:
        """The iterations that made the trial's latest weights, through all donors, oldest first."""
        chain = []
        result = self.results[-1] if self.results else None
        while result:
            chain.append(result)
            result = result.parent
        return chain[::-1]

    def config_history(self) -> list[tuple[int, dict[str, Any]]]:
        """(from_step, whole config) for the start of `lineage` and for each change along it."""
        history: list[tuple[int, dict[str, Any]]] = []
        for result in self.lineage():
            if not history or result.config != history[-1][1]:
                history.append((result.parent.timesteps if result.parent else 0, result.config))
        return history or [(0, self.config)]


@dataclass(eq=False)
class Sweep:
    folder: Path
    id: str = ""
    name: str = ""
    metric: str = "score"
    mode: str = "max"
    mutates: bool = False  # whether its scheduler changes the configs of running trials
    constraints: list[Constraint] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    ranges: dict[str, Range] = field(default_factory=dict)  # of a `tune.run`'s search space
    start_time: float = 0.0
    last_time: float = 0.0  # of the newest line in the journal
    running: bool = False
    trials: dict[str, Trial] = field(default_factory=dict, repr=False)
    # The latest advice, unless the search has gone on since. `summary.recommendation` completes it.
    recommendation: dict[str, Any] | None = field(default=None, repr=False)
    ranking: list[str] = field(default_factory=list, repr=False)  # of configs, with that advice
    is_judged: bool = False  # whether no trial that could change it has started since
    explanation: Explanation | None = field(default=None, repr=False)
    looks: int = 0  # how often a recommendation has been tested against the default config
    # What checkpoints have earned on episodes of their own, by trial and time in training.
    policy_scores: dict[tuple[str, float], PolicyScore] = field(default_factory=dict, repr=False)
    driver_steps: int = 0  # that those episodes took, and the tests before the first trial

    @property
    def steps_spent(self) -> int:
        return self.driver_steps + sum(trial.steps_spent for trial in self.trials.values())
