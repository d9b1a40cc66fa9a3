"""What each run scored, signed so that higher is better, with one meaning for a failure."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from tune_rl.records.constraints import Measures, excess
from tune_rl.records.history import Repeat, Sweep, Trial
from tune_rl.records.results import Result
from tune_rl.stats import score_unit


class Scores:
    """Runs' final values of one metric. It caches, so make a new one after new results."""

    def __init__(
        self,
        sweep: Sweep,
        metric: str | None = None,
        mode: str | None = None,
        at_planned_length: bool = False,
    ) -> None:
        self.sweep, self.metric = sweep, metric or sweep.metric
        self.sign = 1 if (mode or sweep.mode) == "max" else -1
        self._at_planned_length = at_planned_length or sweep.is_auto

    def result(self, trial: Trial) -> Result | None:
        """The result that the run is scored by, if it finished.

        Runs that are compared over seeds count at their planned length. The trials of a plain
        search stand for their policies, and so count with what `extend` has added.
        """
        if trial.role.stage == "search" and not self._at_planned_length:
            return (
                trial.results[-1] if trial.results and trial.status == "finished" else trial.final
            )
        return trial.final

    def last(self, trial: Trial) -> float:
        """NaN if the run failed, did not finish, or has no finite value."""
        result = self.result(trial)
        while result and self.metric not in result.metrics:
            result = result.previous
        value = result.value(self.metric) if result else math.nan
        return self.sign * value if math.isfinite(value) else math.nan

    def has_score(self, trial: Trial) -> bool:
        return not math.isnan(self.last(trial))

    def of(self, trial: Trial) -> float:
        """The run's score. A failure counts as the worst seen, since omitting it would add bias."""
        last = self.last(trial)
        return self.worst_on_task(trial) if math.isnan(last) else last

    def worst_on_task(self, trial: Trial) -> float:
        return self._worst.get(trial.role.task, math.nan)

    def of_repeat(self, runs: Repeat) -> float:
        """The mean over the tasks, with the metric's own sign."""
        return self.sign * fmean(map(self.of, runs))

    def merit(self, runs: Repeat) -> float:
        """One seed's score, normalised by task so that none dominates by its scale."""
        return fmean(self.of(run) / self.unit(run.role.task) for run in runs)

    def unit(self, task: int) -> float:
        """The task's normalisation: the spread of the searched configs' scores on it."""
        return self._units.get(task, 1.0) if self.sweep.tasks > 1 else 1.0

    def measures(self, trials: Iterable[Trial]) -> list[Measures]:
        """What constraints are checked on: the metrics of the runs that finished."""
        return [result.metrics for result in map(self.result, trials) if result]

    def excess(self, trials: Iterable[Trial]) -> float:
        """How far the runs' means are beyond the sweep's constraints; 0 if they keep them."""
        limits = self.sweep.constraints
        return excess(limits, self.measures(trials)) if limits else 0.0

    @functools.cached_property
    def _worst(self) -> dict[int, float]:
        """The worst score on each task, intermediate evaluations included."""
        worst: dict[int, float] = {}
        for trial in self.sweep.trials.values():
            for each in trial.measurements(self.metric):
                task = trial.role.task
                worst[task] = min(worst.get(task, math.inf), self.sign * each.mean)
        return worst

    @functools.cached_property
    def _units(self) -> dict[int, float]:
        by_task = defaultdict(list)
        for trial in self.sweep.trials.values():
            if trial.role.stage == "search" and self.has_score(trial):
                by_task[trial.role.task].append(self.last(trial))
        return {task: score_unit(sorted(scores)) for task, scores in by_task.items()}
