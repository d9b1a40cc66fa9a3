"""Chooses each trial's values. A sampler keeps no state that the journal cannot give back."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tune_rl.config.ranges import Range
from tune_rl.sweep.file.settings import SweepSettings


class RandomSampler:
    """A trial's values follow from its number. Each sample is tried at every grid point."""

    def __init__(self, settings: SweepSettings) -> None:
        self._settings = settings

    def suggest(self, number: int, trial_id: str) -> dict[str, Any]:
        sample, point = divmod(number, self._settings.grid_size)
        rng = np.random.default_rng([self._settings.seed, sample])
        values = {key: span.at(rng.random()) for key, span in self._settings.ranges.items()}
        for key, span in reversed(self._settings.grid.items()):
            point, index = divmod(point, len(span.values))
            values[key] = span.values[index]
        return values

    def tell(
        self, trial_id: str, values: Mapping[str, Any], status: str, steps: int, metric: float
    ) -> None:
        """Learns how a trial ended."""


class OptunaSampler(RandomSampler):
    """Optuna's tree-structured Parzen estimator, after some random trials."""

    def __init__(self, settings: SweepSettings, already_started: int) -> None:
        import optuna

        super().__init__(settings)
        self._optuna = optuna
        self._distributions = {key: self._distribution(s) for key, s in settings.ranges.items()}
        self._asked: dict[str, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # A resumed sweep must not draw its first trials again.
        seed = np.random.SeedSequence([settings.seed, already_started]).generate_state(1)[0]
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls the options experimental
            sampler = optuna.samplers.TPESampler(
                seed=int(seed),
                n_startup_trials=min(max(settings.total_trials // 3, 4), 10),
                multivariate=True,
                constant_liar=True,
            )
        direction: Any = {"max": "maximize", "min": "minimize"}[settings.mode]
        self._study = optuna.create_study(sampler=sampler, direction=direction)

    def suggest(self, number: int, trial_id: str) -> dict[str, Any]:
        self._asked[trial_id] = asked = self._study.ask(self._distributions)
        return {
            key: asked.params[key] if span.is_numeric else span.values[asked.params[key]]
            for key, span in self._settings.ranges.items()
        }

    def tell(
        self, trial_id: str, values: Mapping[str, Any], status: str, steps: int, metric: float
    ) -> None:
        asked = self._asked.pop(trial_id, None)
        if asked is None:  # it started before a resume
            ranges = self._settings.ranges.items()
            self._study.enqueue_trial(
                {k: values[k] if s.is_numeric else s.values.index(values[k]) for k, s in ranges}
            )
            asked = self._study.ask(self._distributions)
        if status == "finished" and math.isfinite(metric):
            self._study.tell(asked, metric)
            return
        # Optuna would ignore a failed trial and return to where it diverged. Pruned before its
        # first value, it ranks last.
        if status == "pruned" and math.isfinite(metric):
            asked.report(metric, steps)
        self._study.tell(asked, state=self._optuna.trial.TrialState.PRUNED)

    def _distribution(self, span: Range) -> Any:
        kinds = self._optuna.distributions
        if not span.is_numeric:  # by index, since Optuna takes no list or dict as an option
            return kinds.CategoricalDistribution(range(len(span.values)))
        kind = kinds.IntDistribution if span.is_integer else kinds.FloatDistribution
        return kind(*span.extremes, log=span.is_log)


def sampler_for(settings: SweepSettings, already_started: int = 0) -> RandomSampler:
    if settings.searcher == "optuna":
        return OptunaSampler(settings, already_started)
    return RandomSampler(settings)
