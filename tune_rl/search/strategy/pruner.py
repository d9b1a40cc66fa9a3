"""Asynchronous successive halving (Li et al. 2020), over environment steps."""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

from tune_rl.errors import ConfigError
from tune_rl.records.constraints import excess
from tune_rl.records.estimates import RETURNS
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.results import Result
from tune_rl.records.roles import Candidate


class Pruner:
    """At each rung, compares a run with those of its group that passed there before it."""

    def __init__(self, rungs: Iterable[float], kept_share: float, fewest_rivals: int = 1) -> None:
        self._rungs, self._kept_share, self._fewest_rivals = list(rungs), kept_share, fewest_rivals
        self._scores: defaultdict[tuple[Hashable, float], list[float]] = defaultdict(list)  # sorted
        self._passed: defaultdict[str, set[float]] = defaultdict(set)  # rungs, by run

    @classmethod
    def geometric(cls, last: int, first: int | None, factor: float) -> Self:
        first = math.ceil(last / 5) if first is None else first
        if first > last:
            raise ConfigError(f"grace_timesteps: {first:,} is more than a trial's {last:,} steps.")
        if not factor >= 1.1:
            raise ConfigError(f"reduction_factor: must be at least 1.1, not {factor}.")
        steps = (first * factor**k for k in range(int(math.log(last / first, factor)) + 1))
        return cls((step for step in steps if step < last), 1 / factor)

    @property
    def rungs(self) -> list[int]:
        return [math.ceil(step) for step in self._rungs]

    def new_rungs(self, run_id: str, steps: int, score: float) -> list[float]:
        """The rungs that the run passes with this result. With no score, it is judged later."""
        if not math.isfinite(score):
            return []
        return [rung for rung in self._rungs if rung <= steps and rung not in self._passed[run_id]]

    def is_behind(
        self, run_id: str, steps: int, score: float, group: Hashable = None, counts: bool = True
    ) -> bool:
        """Records the score at each new rung, and says whether it is behind at the last of them.

        A tie is never behind: on a sparse task, most early scores tie. A score that breaks a
        constraint must set no bar for others, and is given with `counts` off.
        """
        behind = False
        for rung in self.new_rungs(run_id, steps, score):
            rivals = self._scores[group, rung]
            behind = len(rivals) >= self._fewest_rivals and score < self._bar(rivals)
            if counts:
                bisect.insort(rivals, score)
            self._passed[run_id].add(rung)
        return behind

    def _bar(self, ordered: list[float]) -> float:
        """The quantile above which the kept share lies."""
        place = (1 - self._kept_share) * (len(ordered) - 1)
        below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
        return below + (above - below) * (place % 1)


class RunPruner:
    """Judges the runs of a sweep's search stage at their measurements, the past ones first.

    With `reads_training`, it spares a run whose training return is the highest yet at its rung.
    A greedy policy can stall for a while after the exploring one has found the reward.
    """

    def __init__(
        self,
        sweep: Sweep,
        pruner: Pruner,
        grace: Callable[[Candidate], float],
        group: Callable[[Trial], Hashable],
        reads_training: bool = False,
    ) -> None:
        self._sweep, self._pruner, self._grace, self._group = sweep, pruner, grace, group
        self._reads_training = reads_training and sweep.metric in RETURNS and sweep.mode == "max"
        self._highest_returns: dict[tuple[Hashable, float], float] = {}  # by group and rung
        for trial in sweep.trials.values():
            for result in trial.results:
                self._judge(trial, result)

    def is_behind(self, trial: Trial) -> bool:
        """Whether to prune the run at its latest result. Never in its grace or at its end."""
        is_behind = self._judge(trial, trial.results[-1])
        return is_behind and trial.progress < 1 and self._grace(trial.candidate) < trial.timesteps

    def _judge(self, trial: Trial, result: Result) -> bool:
        sweep = self._sweep
        if trial.role.stage != "search" or not result.measures(sweep.metric):
            return False
        score = result.value(sweep.metric) * (1 if sweep.mode == "max" else -1)
        counts = not excess(sweep.constraints, [result.metrics])
        group, rungs = self._group(trial), self._pruner.new_rungs(trial.id, result.timesteps, score)
        is_behind = self._pruner.is_behind(trial.id, result.timesteps, score, group, counts)
        returned = result.value("episode_reward_mean")
        if self._reads_training and counts and rungs and math.isfinite(returned):
            highest = self._highest_returns.get((group, rungs[-1]), -math.inf)
            self._highest_returns[group, rungs[-1]] = max(highest, returned)
            return is_behind and returned <= highest
        return is_behind


def steps_before_learning(config: Mapping[str, Any]) -> float:
    """`learning_starts` plus the warm-up: until then a score says little."""
    schedule = config.get("lr_schedule")
    if isinstance(schedule, dict):
        warmup = schedule.get("warmup_fraction", 0) * schedule.get("steps", 0)
    else:  # points warm up until their first peak
        warmup = max(schedule or [[0, 0]], key=lambda point: point[1])[0]
    return float(config.get("learning_starts", 0) + warmup)
