"""Asynchronous successive halving (Li et al. 2020) over environment steps."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import AsyncHyperBandScheduler

from tune_rl._ray.trials import read_note, write_note
from tune_rl.errors import ConfigError
from tune_rl.search.spaces import positive_steps

_NOTE = "asha_rungs"


def asha(
    max_timesteps: int, *, grace_timesteps: int | None = None, reduction_factor: float = 3
) -> "Asha":
    """A scheduler that prunes all but the best `1 / reduction_factor` of the trials at each rung.

    The first rung is at `grace_timesteps` (default: a fifth of `max_timesteps`), and each is
    `reduction_factor` times the last. No trial is pruned before its own `learning_starts` and
    learning-rate warm-up are both behind it, or while it has no score.
    """
    last = positive_steps("max_timesteps", max_timesteps)
    grace = math.ceil(last / 5) if grace_timesteps is None else grace_timesteps
    grace = positive_steps("grace_timesteps", grace)
    if grace > last:
        raise ConfigError(f"grace_timesteps: {grace:,} is more than a trial's {last:,} steps.")
    if not reduction_factor >= 1.1:
        raise ConfigError(f"reduction_factor: must be at least 1.1, not {reduction_factor}.")
    return Asha(
        "timesteps_total", max_t=last, grace_period=grace, reduction_factor=reduction_factor
    )


class Asha(AsyncHyperBandScheduler):
    """Ray's ASHA, except that it waits for slow starters and remembers its rungs on resume."""

    @property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared."""
        return sorted(math.ceil(step) for step in self._scores_by_rung() if step < self._max_t)

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        if self._metric and (metric, mode) == (self._metric, self._mode):
            return True  # a resumed sweep has set them already, for `recall`
        return super().set_search_properties(metric or "score", mode or "max", **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        scores_by_rung = self._scores_by_rung()
        for step, score in read_note(trial, _NOTE) or []:
            scores_by_rung.get(step, {})[trial.trial_id] = score

    def recall(self, trial_id: str, results: Iterable[Mapping[str, Any]]) -> None:
        """Enters at the rungs a trial that ran before this scheduler existed."""
        for result in results:
            self._enter(trial_id, result)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        steps = result["timesteps_total"]
        if steps >= self._max_t:
            return self.STOP
        entered = self._enter(trial.trial_id, result)
        if not entered:
            return self.CONTINUE
        score = self._score(result)
        notes = read_note(trial, _NOTE) or []
        write_note(trial, _NOTE, notes + [[step, score] for step in entered])
        rung = max(entered)
        others = self._scores_by_rung()[rung].copy()
        del others[trial.trial_id]
        cutoff: Any = self._brackets[0].cutoff(others)
        if cutoff is None or score >= cutoff or steps <= _steps_before_learning(trial):
            return self.CONTINUE
        write_note(trial, "pruned_because", f"behind other trials at {steps:,} steps")
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        pass

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        pass

    def _scores_by_rung(self) -> dict[float, dict[str, float]]:
        return dict(self._brackets[0]._rungs)

    def _score(self, result: Mapping[str, Any]) -> float:
        value = result.get(str(self._metric))
        return math.nan if value is None else float(self._metric_op * value)

    def _enter(self, trial_id: str, result: Mapping[str, Any]) -> list[float]:
        """Records the score at every rung that this result is the trial's first to pass."""
        score = self._score(result)
        entered = []
        for step, scores in self._scores_by_rung().items():
            if (
                result["timesteps_total"] >= step
                and trial_id not in scores
                and math.isfinite(score)
            ):
                scores[trial_id] = score
                entered.append(step)
        return entered


def _steps_before_learning(trial: Trial) -> float:
    """The trial's `learning_starts` plus its warm-up: until then its score says little."""
    config = trial.config
    if config_class := getattr(trial.get_trainable_cls(), "config_class", None):
        config = config_class.parse(config, warn=False).to_dict()
    schedule = config.get("lr_schedule")
    if isinstance(schedule, dict):
        warmup = schedule.get("warmup_fraction", 0) * schedule.get("steps", 0)
    else:  # points warm up until their first peak
        warmup = max(schedule or [[0, 0]], key=lambda point: point[1])[0]
    return float(config.get("learning_starts", 0) + warmup)
