"""What a strategy may spend, in steps and seconds, and how many more runs that pays for."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from tune_rl.records.history import Trial
from tune_rl.records.roles import Candidate

_ANY_RUN = "any run"
_OVERRUN = 1.05  # of the steps, at which runs under way are stopped
# Setting up a run, and saving it, take time that no result reports.
_UNREPORTED_SHARE, _UNREPORTED_S = 0.1, 0.3


@dataclass
class Budget:
    """It is given each run that ends or pauses, and shown those under way.

    A run that fails counts as a full one, or runs that fail at once would never use it up.
    """

    expected_cost: float = 1  # the steps that a full run is thought to take, until one has
    steps: float = math.inf
    deadline: float = math.inf  # on `clock`
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self._steps = self._failed_steps = self._failures = 0
        self._max_cost, self._has_seen_full_run = 0, False
        self._paused: dict[str, Trial] = {}
        self._slots = 1  # the most runs that have gone on at once
        # Seconds, and the shares of a run that they paid for, by `_timing_keys`.
        self._timings: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, trial: Trial, cost: int | None = None) -> None:
        """By default it costs what it took, with the steps that a restart went back on."""
        self._paused.pop(trial.id, None)
        cost = trial.steps_spent - trial.extension_steps if cost is None else cost
        if trial.status == "paused":
            self._paused[trial.id] = trial
        elif trial.status == "failed" and not trial.final:
            self._failures, self._failed_steps = self._failures + 1, self._failed_steps + cost
        else:
            self._steps += cost
        if trial.final:
            self._max_cost = max(self._max_cost, trial.own_steps)
            self._has_seen_full_run |= trial.progress == 1 and not trial.role.parent
        if self.is_timed and trial.status != "paused" and (timing := _timing(trial)):
            for key in _timing_keys(trial.candidate):
                self._timings[key] += timing

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.deadline)

    @property
    def run_cost(self) -> float:
        """Evaluation takes longer on some seeds, so this is the most that a run has cost."""
        return max(self._max_cost, 1 if self._has_seen_full_run else self.expected_cost)

    def steps_left(self, live: Collection[Trial] = ()) -> float:
        """The steps that will be left once the running trials have ended."""
        promised = sum(max(self.run_cost, trial.steps_spent) for trial in live)
        failed = max(self._failed_steps, self._failures * self.run_cost)
        return self.steps - self._steps - self._paused_steps(live) - failed - promised

    def is_exhausted(self, live: Collection[Trial]) -> bool:
        """Runs have cost far more than was thought. One of them, at least, got to its end."""
        return self.steps_spent(live) > _OVERRUN * self.steps and self._has_seen_full_run

    def steps_spent(self, live: Collection[Trial]) -> int:
        spent = self._steps + self._failed_steps + self._paused_steps(live)
        return spent + sum(trial.steps_spent for trial in live)

    def runs_left(self, live: Collection[Trial], like: Candidate | None = None) -> float:
        """How many full runs of that candidate, or typical ones, fit beside those under way."""
        by_steps = self.steps_left(live) / self.run_cost
        return min(by_steps, self._runs_in_time(live, like)) if self.is_timed else by_steps

    def _paused_steps(self, live: Collection[Trial]) -> int:
        return sum(trial.steps_spent for trial in self._paused.values() if trial not in live)

    def _runs_in_time(self, live: Iterable[Trial], like: Candidate | None) -> float:
        timings, left = dict(self._timings), self.deadline - self.clock()
        running = {trial: timing for trial in live if (timing := _timing(trial))}
        for trial, timing in running.items():
            for key in _timing_keys(trial.candidate):
                timings[key] = np.add(timings.get(key, 0), timing)
        if not timings:
            return math.inf if left > 0 else 0.0

        def seconds(candidate: Candidate | None) -> float:
            """A full run's seconds: at its own speed if known, or else at that of similar runs."""
            spent, progress = next(timings[k] for k in _timing_keys(candidate) if k in timings)
            return float((1 + _UNREPORTED_SHARE) * spent / progress + _UNREPORTED_S)

        busy = [(1 - trial.progress) * seconds(trial.candidate) for trial in running]
        self._slots = max(self._slots, len(busy))
        free_after = [*busy, *[0.0] * (self._slots - len(busy))]
        fitting = sum(max(left - each, 0) // seconds(like) for each in free_after)
        starting = sum(seconds(trial.candidate) for trial in live if trial not in running)
        return fitting - starting / seconds(like)


def _timing(trial: Trial) -> tuple[float, float] | None:
    """Its seconds so far, and the share of a run that they paid for."""
    last = trial.final or (trial.results[-1] if trial.results else None)
    seconds = last.value("time_total_s") if last else math.nan
    return (seconds, trial.progress) if seconds > 0 and trial.progress else None


def _timing_keys(candidate: Candidate | None) -> list[str]:
    """Keys of timings for that candidate, from the most specific to the least."""
    if candidate is None:
        return [_ANY_RUN]
    names = filter(None, [candidate.name, candidate.moved_from])
    return [*(f"config {name}" for name in names), f"algorithm {candidate.algorithm}", _ANY_RUN]
