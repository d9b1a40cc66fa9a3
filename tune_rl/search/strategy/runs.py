"""A config to try, and one training of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tune_rl.records.roles import Parent, Role, Stage

Values = dict[str, Any]  # by dotted config key

_SHARED_WITH_ROLE = ("stage", "seed", "repeat", "task", "look", "parent", "forks", "joined_at")


class Candidate(NamedTuple):
    name: str
    algorithm: str
    values: Values
    moved_from: str | None = None  # the candidate that this one is a change of
    move: str | None = None


class Report(NamedTuple):
    """What one iteration of a run tells a strategy."""

    steps: int
    score: float  # higher is better
    cost: int = 0  # environment steps in this iteration, with evaluation's
    seconds: float = 0.0
    training_return: float = math.nan  # NaN unless the score is a return too
    episode_length: float = math.nan
    limited: Mapping[str, float] = {}  # the metrics that have constraints


@dataclass(eq=False)
class Run:
    """One training of a candidate, which Tune runs as a trial. `Role` explains the fields."""

    id: str
    candidate: Candidate
    steps: int
    stage: Stage = "search"
    seed: int | None = None
    repeat: int = 0
    task: int = 0
    look: int = 0
    parent: Parent | None = None
    forks: Sequence[int] = ()
    joined_at: int | None = None

    status: str = "running"  # then "finished", "pruned" or "failed"
    curve: list[Report] = field(default_factory=list)
    cost: int = 0
    seconds: float = 0.0

    @classmethod
    def from_role(cls, run_id: str, role: Role, steps: int) -> Self:
        assert role.algorithm
        candidate = Candidate(
            role.config_name, role.algorithm, role.values, role.moved_from, role.move
        )
        shared = {key: getattr(role, key) for key in _SHARED_WITH_ROLE}
        return cls(run_id, candidate, role.steps or steps, **shared)

    @property
    def role(self) -> Role:
        name, algorithm, values, moved_from, move = self.candidate
        shared = {key: getattr(self, key) for key in _SHARED_WITH_ROLE}
        return Role(
            name, algorithm, values, moved_from=moved_from, move=move, steps=self.steps, **shared
        )

    @property
    def score(self) -> float:
        return self.curve[-1].score if self.curve else math.nan

    @property
    def has_score(self) -> bool:
        return self.status == "finished" and math.isfinite(self.score)

    @property
    def steps_done(self) -> int:
        return self.curve[-1].steps if self.curve else 0

    @property
    def progress(self) -> float:
        return min(self.steps_done / self.steps, 1.0)

    @property
    def own_cost(self) -> int:
        """Unlike `cost`, it leaves out what a restart went back on, so no kill changes it."""
        start = self.parent.steps if self.parent else 0
        return sum(report.cost for report in self.curve if report.steps > start)
