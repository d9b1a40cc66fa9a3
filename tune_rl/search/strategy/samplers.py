"""The strategies that run each sample of a space once: random search and Optuna, with ASHA."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tune_rl.config.dicts import MISSING
from tune_rl.config.ranges import Range
from tune_rl.records.constraints import excess
from tune_rl.records.history import Status, Sweep, Trial
from tune_rl.records.roles import Candidate, Grouping, Values
from tune_rl.records.standings import merit
from tune_rl.search.strategy.base import Decision, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.pruner import Pruner, RunPruner


class RandomSearch(Strategy):
    """A trial's values follow from its number. Each sample is tried at every grid point.

    No candidate is pruned within its `grace`, in steps.
    """

    def __init__(
        self,
        sweep: Sweep,
        setup: Setup,
        budget: Budget,
        algorithm: str,
        ranges: Mapping[str, Range],
        trials: int,
        seed: int,
        points: Sequence[Values] = (),
        pruner: Pruner | None = None,
        grace: Callable[[Candidate], float] = lambda candidate: 0,
    ) -> None:
        super().__init__(sweep, setup, budget)
        self.algorithm, self.ranges, self.trials, self.seed = algorithm, ranges, trials, seed
        self.points = points
        self._pruner = pruner and RunPruner(sweep, pruner, grace, lambda trial: trial.role.task)
        self._grouping = Grouping(ranges["env"].values if "env" in ranges else ())
        for trial in self._ended():
            budget.add(trial)

    def _ended(self) -> list[Trial]:
        searched = (trial for trial in self.sweep.trials.values() if trial.role.stage == "search")
        return [trial for trial in searched if trial.id not in self.sweep.live]

    def values(self, number: int) -> Values:
        grid = {key: span.values for key, span in self.ranges.items() if span.kind == "grid"}
        sample, point = divmod(number, math.prod(map(len, grid.values())))
        rng = np.random.default_rng([self.seed, sample])
        values = {key: span.at(rng.random()) for key, span in self.ranges.items()}
        for key, options in reversed(grid.items()):
            point, index = divmod(point, len(options))
            values[key] = options[index]
        return values | (self.points[number] if number < len(self.points) else {})

    def _plan(self) -> Runs:
        sweep = self.sweep
        for number in range(self.trials):
            if trial := sweep.trials.get(run_id := _run_id(number)):
                self._grouping.role(run_id, trial.role.values)
                continue
            while sweep.trials and self.budget.runs_left(sweep.live.values()) < 1:
                yield None  # a run that is pruned may yet leave room
            role = self._grouping.role(run_id, self.values(number), self.algorithm)
            yield Trial(run_id, replace(role, steps=self.setup.steps))

    def decide(self, trial: Trial) -> Decision:
        return "prune" if self._pruner and self._pruner.is_behind(trial) else "continue"


def _run_id(number: int) -> str:
    return f"t{number:03d}"


class OptunaSearch(RandomSearch):
    """Optuna's tree-structured Parzen estimator, after some random trials."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        import optuna

        super().__init__(*arguments, **keywords)
        self._optuna = optuna
        self._distributions = {key: self._distribution(s) for key, s in self.ranges.items()}
        self._asked: dict[str, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed sweep must not draw its first trials again.
        seed = np.random.SeedSequence([self.seed, len(self.sweep.trials)]).generate_state(1)[0]
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls the options experimental
            sampler = optuna.samplers.TPESampler(
                seed=int(seed),
                n_startup_trials=min(max(self.trials // 3, 4), 10),
                multivariate=True,
                constant_liar=True,
            )
        self._study = optuna.create_study(sampler=sampler, direction="maximize")
        for trial in self._ended():
            self._tell(trial)

    def values(self, number: int) -> Values:
        if number < len(self.points):
            return super().values(number)
        self._asked[_run_id(number)] = asked = self._study.ask(self._distributions)
        return {
            key: span.clip(asked.params[key]) if span.is_numeric else span.values[asked.params[key]]
            for key, span in self.ranges.items()
        }

    def end(self, trial: Trial, status: Status) -> None:
        super().end(trial, status)
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        asked = self._asked.pop(trial.id, None) or self._register_trial(trial.role.values)
        if not asked:
            return
        sweep, last = self.sweep, trial.final or next(reversed(trial.results), None)
        score = merit(last.value(sweep.metric), sweep.mode) if last else -math.inf
        is_usable = last and math.isfinite(score) and not excess(sweep.constraints, [last.metrics])
        if trial.final and is_usable:
            self._study.tell(asked, score)
            return
        # Optuna would ignore a failed trial and return to where it diverged. Pruned before its
        # first value, it ranks last. So does one that breaks a constraint.
        if trial.status == "pruned" and is_usable:
            asked.report(score, trial.timesteps)
        self._study.tell(asked, state=self._optuna.trial.TrialState.PRUNED)

    def _register_trial(self, values: Values) -> Any:
        """Optuna's trial for a point, or for a run from before a resume. None outside the space."""
        params = {}
        for key, span in self.ranges.items():
            value = values.get(key, MISSING)
            if not span.holds(value):
                return None
            params[key] = value if span.is_numeric else span.values.index(value)
        self._study.enqueue_trial(params)
        return self._study.ask(self._distributions)

    def _distribution(self, span: Range) -> Any:
        kinds = self._optuna.distributions
        if not span.is_numeric:  # by index, since Optuna takes no list or dict as an option
            return kinds.CategoricalDistribution(range(len(span.values)))
        kind = kinds.IntDistribution if span.is_integer else kinds.FloatDistribution
        return kind(*span.extremes, log=span.is_log)
