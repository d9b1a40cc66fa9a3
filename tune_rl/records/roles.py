"""What a run is for: the facts that a search gives it, and that the journal keeps."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

DEFAULT = "default"  # the name of the config that the search has to beat

# The search tries configs, the race repeats its leaders, and the check measures the pick.
# `confirm` adds seeds. If those overturn the pick, the recheck measures the new one.
# `explain` changes the pick, one thing at a time.
Stage = Literal["search", "race", "check", "confirm", "recheck", "explain"]
CHOOSING: tuple[Stage, ...] = ("search", "race")
BUDGETED: tuple[Stage, ...] = (*CHOOSING, "check")
JUDGING: tuple[Stage, ...] = ("check", "confirm", "recheck")


class Parent(NamedTuple):
    """The run whose checkpoint another run starts from."""

    run_id: str
    steps: int


@dataclass(frozen=True)
class Role:
    config_name: str  # which all runs of one config share, on any seed and task
    algorithm: str | None = None
    values: dict[str, Any] = field(default_factory=dict)  # chosen by the search, by dotted key
    stage: Stage = "search"
    seed: int | None = None
    repeat: int = 0  # which a config's runs on one seed share, one for each task
    task: int = 0
    look: int = 0  # which test of the recommendation it was run for
    moved_from: str | None = None  # the config that this one is a change of
    move: str | None = None  # that change
    parent: Parent | None = None
    steps: int | None = None  # of the run. None stands for the sweep's.
    forks: Sequence[int] = ()  # the steps by which it saves a checkpoint for its branches
    joined_at: int | None = None  # the step at which it joined a population, if it is a member

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        parent = saved.get("parent")
        return cls(**{**saved, "parent": parent and Parent(*parent)})

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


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
