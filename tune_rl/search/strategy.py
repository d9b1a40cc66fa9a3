"""A search as plain Python: it is asked for runs, is told their results, and recommends.

It imports no Ray, so it can be replayed on recorded curves. It keeps nothing that the runs and
their results do not give back, so a resume only has to tell it those again.
"""

import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Values = dict[str, Any]  # by dotted config key


class Candidate(NamedTuple):
    name: str
    algorithm: str
    values: Values


@dataclass(eq=False)
class Run:
    """One training of a candidate, which Tune runs as a trial, and what has come of it."""

    candidate: Candidate
    steps: int
    task: int = 0
    seed: int = 0  # counted from the sweep's own

    status: str = "running"  # then "finished", "pruned" or "failed"
    curve: list[tuple[int, float]] = field(default_factory=list)  # higher is better
    cost: int = 0  # environment steps, with evaluation's
    seconds: float = 0.0
    untrained: float = math.nan  # the return of its first training episodes

    @property
    def id(self) -> str:
        task, seed = f"-task{self.task}" * bool(self.task), f"-seed{self.seed}" * bool(self.seed)
        return f"{self.candidate.name}{task}{seed}"

    @property
    def score(self) -> float:
        return self.curve[-1][1] if self.curve else math.nan

    @property
    def has_score(self) -> bool:
        return self.status == "finished" and math.isfinite(self.score)

    @property
    def progress(self) -> float:
        return min(self.curve[-1][0] / self.steps, 1.0) if self.curve else 0.0


@dataclass
class Budget:
    """What a search may spend: environment steps, time, or both."""

    run_cost: float  # the steps that a full run is thought to take, until one has been seen
    steps: float = math.inf
    deadline: float = math.inf  # on `clock`
    clock: Callable[[], float] = time.monotonic
    slots: int = 1  # the most runs that have gone on at once

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.deadline)

    def runs_left(self, by_id: Mapping[str, Run], like: Candidate | None = None) -> float:
        """How many more full runs fit after those under way, at the speed of the candidate."""
        if math.isinf(self.steps) and not self.is_timed:
            return math.inf
        runs = list(by_id.values())
        live = [run for run in runs if run.status == "running"]
        cost: float = max((run.cost for run in runs if run.status == "finished"), default=0)
        if not any(run.status == "finished" and run.progress == 1 for run in runs):
            cost = max(cost, self.run_cost)
        cost = max(cost, 1)
        promised = sum(run.cost for run in runs) + sum(max(cost - run.cost, 0) for run in live)
        in_time = self._runs_in_time(runs, live, like) if self.is_timed else math.inf
        return min((self.steps - promised) / cost, in_time)

    def _runs_in_time(self, runs: list[Run], live: list[Run], like: Candidate | None) -> float:
        timed = [run for run in runs if run.seconds and run.progress]
        if not timed:
            return math.inf if self.clock() < self.deadline else 0.0

        def duration(candidate: Candidate | None) -> float:
            own = [run for run in timed if candidate and run.candidate.name == candidate.name]
            return statistics.median(run.seconds / run.progress for run in own or timed)

        # Setting up a run, and saving it, take time that no result reports.
        each, left = 1.1 * duration(like) + 0.3, self.deadline - self.clock()
        busy = [(1 - run.progress) * duration(run.candidate) for run in live if run.curve]
        self.slots = max(self.slots, len(busy))
        fitting = (max(left - seconds, 0) // each for seconds in busy)
        idle, waiting = self.slots - len(busy), len(live) - len(busy)
        return sum(fitting) + idle * (max(left, 0) // each) - waiting


@dataclass(eq=False)
class Strategy(ABC):
    steps: int  # of a full run
    budget: Budget
    runs: dict[str, Run] = field(default_factory=dict, init=False)

    def ask(self) -> Run | None:
        """The next run. None if there is none until a run ends; with none under way, for good."""
        if run := self._choose():
            self.runs[run.id] = run
        return run

    def tell(self, run: Run, steps: int, score: float, cost: int, seconds: float) -> bool:
        """Takes one iteration's result, and returns whether the run should go on."""
        while run.curve and run.curve[-1][0] >= steps:  # it went back to a checkpoint
            run.curve.pop()
        run.curve.append((steps, score))
        run.cost += cost
        run.seconds += seconds
        return not self._prunes(run)

    def end(self, run: Run, status: str) -> None:
        run.status = status

    @abstractmethod
    def adopt(self, run_id: str, config: Values) -> Run:
        """Takes on a run that was asked for before a resume."""

    @abstractmethod
    def _choose(self) -> Run | None: ...

    @abstractmethod
    def _prunes(self, run: Run) -> bool: ...
