"""The strategies that run each sample of a space once: random search and Optuna, with ASHA."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tune_rl.config.dicts import MISSING, look_up
from tune_rl.config.ranges import Range
from tune_rl.search.rungs import Rungs
from tune_rl.search.strategy import Candidate, Run, Strategy, Values


@dataclass(eq=False)
class RandomSearch(Strategy):
    """A trial's values follow from its number. Each sample is tried at every grid point."""

    algorithm: str
    ranges: Mapping[str, Range]
    trials: int
    seed: int
    points: Sequence[Values] = ()
    rungs: Rungs | None = None
    grace: Callable[[Values], float] = lambda values: 0  # no pruning within these steps

    def values(self, number: int) -> Values:
        grid = {key: span.values for key, span in self.ranges.items() if span.kind == "grid"}
        sample, point = divmod(number, math.prod(map(len, grid.values())))
        rng = np.random.default_rng([self.seed, sample])
        values = {key: span.at(rng.random()) for key, span in self.ranges.items()}
        for key, options in reversed(grid.items()):
            point, index = divmod(point, len(options))
            values[key] = options[index]
        return values | (self.points[number] if number < len(self.points) else {})

    def adopt(self, run_id: str, config: Values) -> Run:
        values = {key: look_up(config, key) for key in self.ranges}
        self.runs[run_id] = Run(Candidate(run_id, self.algorithm, values), self.steps)
        return self.runs[run_id]

    def _choose(self) -> Run | None:
        # A run that fails at once takes no step, and would leave a budget as it was.
        failed = sum(run.status == "failed" and not run.cost for run in self.runs.values())
        spent = self.runs and self.budget.runs_left(self.runs) < 1 + failed
        if len(self.runs) >= self.trials or spent:
            return None
        # A kill can leave a gap, where a trial had been asked for but had not started.
        number = next(n for n in range(self.trials) if f"t{n:03d}" not in self.runs)
        return Run(Candidate(f"t{number:03d}", self.algorithm, self.values(number)), self.steps)

    def _prunes(self, run: Run) -> bool:
        if not self.rungs or not (entered := self.rungs.enter(run.id, *run.curve[-1])):
            return False
        if run.progress == 1 or not self.rungs.is_behind(run.id, max(entered)):
            return False
        return run.curve[-1][0] > self.grace(run.candidate.values)


class OptunaSearch(RandomSearch):
    """Optuna's tree-structured Parzen estimator, after some random trials."""

    def __init__(self, *arguments: Any, already_started: int = 0, **keywords: Any) -> None:
        import optuna

        super().__init__(*arguments, **keywords)
        self._optuna = optuna
        self._distributions = {key: self._distribution(s) for key, s in self.ranges.items()}
        self._asked: dict[str, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed sweep must not draw its first trials again.
        seed = np.random.SeedSequence([self.seed, already_started]).generate_state(1)[0]
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls the options experimental
            sampler = optuna.samplers.TPESampler(
                seed=int(seed),
                n_startup_trials=min(max(self.trials // 3, 4), 10),
                multivariate=True,
                constant_liar=True,
            )
        self._study = optuna.create_study(sampler=sampler, direction="maximize")

    def values(self, number: int) -> Values:
        if number < len(self.points):
            return super().values(number)
        self._asked[f"t{number:03d}"] = asked = self._study.ask(self._distributions)
        return {
            key: span.clip(asked.params[key]) if span.is_numeric else span.values[asked.params[key]]
            for key, span in self.ranges.items()
        }

    def end(self, run: Run, status: str) -> None:
        super().end(run, status)
        asked = self._asked.pop(run.id, None)
        if asked is None:  # a point, or it started before a resume
            found = [
                (k, span, run.candidate.values.get(k, MISSING)) for k, span in self.ranges.items()
            ]
            if not all(holds(span, value) for _, span, value in found):
                return
            self._study.enqueue_trial(
                {k: v if s.is_numeric else s.values.index(v) for k, s, v in found}
            )
            asked = self._study.ask(self._distributions)
        if status == "finished" and math.isfinite(run.score):
            self._study.tell(asked, run.score)
            return
        # Optuna would ignore a failed trial and return to where it diverged. Pruned before its
        # first value, it ranks last.
        if status == "pruned" and math.isfinite(run.score):
            asked.report(run.score, run.curve[-1][0])
        self._study.tell(asked, state=self._optuna.trial.TrialState.PRUNED)

    def _distribution(self, span: Range) -> Any:
        kinds = self._optuna.distributions
        if not span.is_numeric:  # by index, since Optuna takes no list or dict as an option
            return kinds.CategoricalDistribution(range(len(span.values)))
        kind = kinds.IntDistribution if span.is_integer else kinds.FloatDistribution
        return kind(*span.extremes, log=span.is_log)


def holds(span: Range, value: Any) -> bool:
    if not span.is_numeric:
        return value in span.values
    return type(value) in (int, float) and span.clip(value) == value
