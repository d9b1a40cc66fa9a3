"""Asynchronous successive halving, as a scheduler for `tune.run`."""

from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import AsyncHyperBandScheduler

from tune_rl._ray.trials import read_note, write_note
from tune_rl.config.ranges import positive_steps
from tune_rl.records.values import is_new_measurement
from tune_rl.search.strategy.pruner import Pruner, steps_before_learning

_NOTE = "asha_rungs"


def asha(
    max_timesteps: int, *, grace_timesteps: int | None = None, reduction_factor: float = 3
) -> "Asha":
    """Asynchronous successive halving, by environment steps.

    No trial is pruned within its own `learning_starts` plus its learning-rate warm-up. A trial is
    judged by the first score that is measured at or after a rung, so evaluate at least that often.

    Args:
        max_timesteps: Where trials end.
        grace_timesteps: The first rung. Default: a fifth of `max_timesteps`.
        reduction_factor: Each rung is this many times the last. One in so many trials passes it.

    Returns:
        A scheduler for Tune.

    Raises:
        ConfigError: The rungs do not fit into `max_timesteps`.
    """
    last = positive_steps("max_timesteps", max_timesteps)
    first = None if grace_timesteps is None else positive_steps("grace_timesteps", grace_timesteps)
    return Asha(last, Pruner.geometric(last, first, reduction_factor))


class Asha(AsyncHyperBandScheduler):
    """Subclasses Ray's only for its type. Each trial stores its scores, so that a resume works."""

    def __init__(self, max_timesteps: int, pruner: Pruner) -> None:
        super().__init__("timesteps_total", max_t=max_timesteps, grace_period=max_timesteps)
        self._max_timesteps, self._pruner = max_timesteps, pruner
        self._objective = "score", "max"

    @property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared."""
        return self._pruner.rungs

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._objective = metric or "score", mode or "max"
        return super().set_search_properties(*self._objective, **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        write_note(trial, "objective", list(self._objective))
        for step, score in read_note(trial, _NOTE) or []:
            self._pruner.is_behind(trial.trial_id, step, score)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        steps, (metric, mode) = result["timesteps_total"], self._objective
        if steps >= self._max_timesteps:
            write_note(trial, "finished_because", f"reached {self._max_timesteps:,} steps")
            return self.STOP
        if result.get(metric) is None or not is_new_measurement(result, metric):
            return self.CONTINUE
        score = float(result[metric] if mode == "max" else -result[metric])
        if self._pruner.new_rungs(trial.trial_id, steps, score):
            write_note(trial, _NOTE, [*(read_note(trial, _NOTE) or []), [steps, score]])
        if not self._pruner.is_behind(trial.trial_id, steps, score):
            return self.CONTINUE
        config = trial.config
        if config_class := getattr(trial.get_trainable_cls(), "config_class", None):
            config = config_class.parse(config, warn=False).to_dict()
        if steps <= steps_before_learning(config):
            return self.CONTINUE
        write_note(trial, "pruned_because", f"behind other trials at {steps:,} steps")
        return self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        pass

    def on_trial_remove(self, tune_controller: Any, trial: Trial) -> None:
        pass

    def debug_string(self) -> str:
        return f"Using ASHA, with rungs at {self.rungs} steps."
