"""What a run is for: the facts that a search gives it, and that the journal keeps."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

DEFAULT = "default"  # the name of the config that the search has to beat

Values = dict[str, Any]  # by dotted config key
TASK_KEYS = ("horizon", "wrappers", "env_config")  # they may change what a policy can earn

# The search tries configs, the race repeats its leaders, and the check measures the pick.
# `confirm` adds seeds. If those overturn the pick, the recheck measures the new one.
# `explain` varies the pick's values.
# A search for the best policy has `halving` and `anneal` in place of the first three.
Stage = Literal["search", "race", "check", "halving", "anneal", "confirm", "recheck", "explain"]
HALVING: tuple[Stage, ...] = ("halving", "anneal")
CHOOSING: tuple[Stage, ...] = ("search", "race", *HALVING)
BUDGETED: tuple[Stage, ...] = (*CHOOSING, "check")
JUDGING: tuple[Stage, ...] = ("check", "confirm", "recheck")
_PHASES = dict.fromkeys(CHOOSING, 0) | {"check": 1, "confirm": 1, "recheck": 2, "explain": 3}


class Moment(NamedTuple):
    """Orders the rounds of a sweep. A round is planned from the results of earlier ones alone."""

    look: int
    phase: int
    round: int

    @classmethod
    def of(cls, look: int, stage: Stage, round: int = 0) -> Self:
        return cls(look, _PHASES[stage], round)


class Candidate(NamedTuple):
    """A config that a search tries. Its runs differ in seed and task."""

    name: str
    algorithm: str
    values: Values
    moved_from: str | None = None  # the name of the candidate that this one is a change of
    move: str | None = None  # that change


@dataclass(frozen=True)
class Role:
    """The first three fields, `moved_from` and `move` are those of its `Candidate`."""

    config_name: str
    algorithm: str | None = None
    values: Values = field(default_factory=dict)
    stage: Stage = "search"
    seed: int | None = None
    repeat: int = 0  # which a config's runs on one seed share, one for each task
    task: int = 0
    look: int = 0  # which test of the recommendation it was run for
    round: int = 0  # within its look and phase
    pick: str | None = None  # the config that was recommended when this test of it was planned
    moved_from: str | None = None
    move: str | None = None
    parent: tuple[str, int] | None = None  # the trial and step whose checkpoint it starts from
    steps: int | None = None  # of the run. None stands for the sweep's.
    start: int = 0  # the step from which it last went on
    seconds: float | None = None  # in training, after which it stops short of those steps
    changes: dict[str, str] | None = None  # that a run of `explain` makes, by factor
    # Over a shared replay: its own steps so far, at which it pauses without an evaluation.
    acting_steps: int | None = None

    @classmethod
    def of(cls, candidate: Candidate, **fields: Any) -> Self:
        name, algorithm, values, moved_from, move = candidate
        return cls(name, algorithm, values, moved_from=moved_from, move=move, **fields)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        parent = saved.get("parent")
        return cls(**{**saved, "parent": parent and tuple(parent)})

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def is_due(self, steps: int, seconds: float) -> bool:
        """Whether a run that has trained for so long has reached either of its limits."""
        return steps >= (self.steps or math.inf) or seconds >= (self.seconds or math.inf)

    @property
    def moment(self) -> Moment:
        return Moment.of(self.look, self.stage, self.round)


class Grouping:
    """Gives roles to the trials of a plain search, which may have `env` or `seed` among its keys.

    Trials that differ only in those two are runs of one config, which is named after the first.
    """

    def __init__(self, envs: Iterable[Any] = ()) -> None:
        self._tasks = {repr(env): index for index, env in enumerate(envs)}
        self._names: dict[str, str] = {}
        self._runs: Counter[tuple[str, int]] = Counter()  # by config name and task

    def role(self, trial_id: str, values: dict[str, Any], algorithm: str | None = None) -> Role:
        own = {key: value for key, value in values.items() if key not in ("env", "seed")}
        if len(own) == len(values):
            return Role(trial_id, algorithm, values)
        name = self._names.setdefault(repr(sorted(own.items())), trial_id)
        task = 0
        if "env" in values:
            task = self._tasks.setdefault(repr(values["env"]), len(self._tasks))
        self._runs[name, task] += 1
        return Role(name, algorithm, values, repeat=self._runs[name, task] - 1, task=task)
