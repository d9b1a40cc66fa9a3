"""What a search may spend, and how many more runs that pays for."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from tune_rl.search.strategy.runs import Candidate, Run

# So many runs of a candidate; with None, of a typical one.
Reserve = Sequence[tuple[Candidate | None, float]]

_ANY_RUN = "any run"
# Setting up a run, and saving it, take time that no result reports.
_UNREPORTED_SHARE, _UNREPORTED_S = 0.1, 0.3


@dataclass
class Budget:
    """Environment steps, time, or both."""

    run_cost: float  # the steps that a full run is thought to take, until one has been seen
    steps: float = math.inf
    deadline: float = math.inf  # on `clock`
    clock: Callable[[], float] = time.monotonic

    spent: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._slots = 1  # the most runs that have gone on at once
        self._dearest = 0  # finished run
        self._has_seen_full_run = False
        # Seconds, and the shares of a run that they paid for: by `_timing_keys`.
        self._timings: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.deadline)

    @property
    def is_exhausted(self) -> bool:
        """Runs have cost far more than was thought. One of them, at least, got to its end."""
        return self.spent > 1.05 * self.steps and self._has_seen_full_run

    def charge(self, run: Run, steps: int, seconds: float, progress: float) -> None:
        self.spent += steps
        if seconds and progress > 0:
            for key in _timing_keys(run.candidate):
                self._timings[key][0] += seconds
                self._timings[key][1] += progress

    def note_end(self, run: Run) -> None:
        if run.status == "finished":
            self._dearest = max(self._dearest, run.cost)
            self._has_seen_full_run |= run.progress == 1

    def runs_left(
        self, live: Collection[Run], like: Candidate | None = None, reserve: Reserve = ()
    ) -> float:
        """How many full runs of that candidate fit, beside those under way and those reserved."""
        cost = self._dearest if self._has_seen_full_run else max(self._dearest, self.run_cost)
        cost = max(cost, 1)
        promised = self.spent + sum(max(cost - run.cost, 0) for run in live)
        by_steps = (self.steps - promised) / cost - sum(count for _, count in reserve)
        if not self.is_timed:
            return by_steps
        if not self._timings:
            return by_steps if self.clock() < self.deadline else min(by_steps, 0.0)
        reserved_seconds = sum(count * self._seconds(each) for each, count in reserve)
        by_time = self._runs_in_time(live, like) - reserved_seconds / self._seconds(like)
        return min(by_steps, by_time)

    def slower(self, one: Candidate, other: Candidate | None) -> Candidate | None:
        return max(one, other, key=self._seconds) if self._timings else one

    def _runs_in_time(self, live: Collection[Run], like: Candidate | None) -> float:
        each, left = self._seconds(like), self.deadline - self.clock()
        busy = [(1 - run.progress) * self._seconds(run.candidate) for run in live if run.curve]
        self._slots = max(self._slots, len(busy))
        free_after = [*busy, *[0.0] * (self._slots - len(busy))]
        fitting = sum(max(left - seconds, 0) // each for seconds in free_after)
        starting = sum(self._seconds(run.candidate) for run in live if not run.curve)
        return fitting - starting / each

    def _seconds(self, candidate: Candidate | None) -> float:
        """For a full run: at its own speed if that is known, or else at that of its kin."""
        key = next(key for key in _timing_keys(candidate) if key in self._timings)
        seconds, progress = self._timings[key]
        return (1 + _UNREPORTED_SHARE) * seconds / progress + _UNREPORTED_S


def _timing_keys(candidate: Candidate | None) -> list[str]:
    """From the closest kin of that candidate to the most distant."""
    if candidate is None:
        return [_ANY_RUN]
    names = filter(None, [candidate.name, candidate.moved_from])
    return [*(f"config {name}" for name in names), f"algorithm {candidate.algorithm}", _ANY_RUN]
