"""Asynchronous successive halving, as a scheduler for `tune.run`."""

from collections.abc import Mapping
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import AsyncHyperBandScheduler

from tune_rl._ray.trials import read_note, write_note
from tune_rl.search.rungs import Rungs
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
    first = None if grace_timesteps is None else positive_steps("grace_timesteps", grace_timesteps)
    return Asha(last, Rungs.geometric(last, first, reduction_factor))


class Asha(AsyncHyperBandScheduler):
    """A subclass of Ray's in name only. Each trial carries its scores, for the sake of a resume."""

    def __init__(self, max_timesteps: int, rungs: Rungs) -> None:
        super().__init__("timesteps_total", max_t=max_timesteps, grace_period=max_timesteps)
        self._max_timesteps, self._rungs = max_timesteps, rungs
        self._objective = "score", "max"

    @property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared."""
        return self._rungs.steps

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._objective = metric or "score", mode or "max"
        return super().set_search_properties(*self._objective, **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        write_note(trial, "objective", list(self._objective))
        for step, score in read_note(trial, _NOTE) or []:
            self._rungs.scores.get(step, {})[trial.trial_id] = score

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        steps, (metric, mode) = result["timesteps_total"], self._objective
        if steps >= self._max_timesteps:
            write_note(trial, "finished_because", f"reached {self._max_timesteps:,} steps")
            return self.STOP
        if result.get(metric) is None:
            return self.CONTINUE
        score = float(result[metric] if mode == "max" else -result[metric])
        if not (entered := self._rungs.enter(trial.trial_id, steps, score)):
            return self.CONTINUE
        write_note(trial, _NOTE, (read_note(trial, _NOTE) or []) + [[s, score] for s in entered])
        if not self._rungs.is_behind(trial.trial_id, max(entered)):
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


def steps_before_learning(config: Mapping[str, Any]) -> float:
    """`learning_starts` plus the warm-up: until then a score says little."""
    schedule = config.get("lr_schedule")
    if isinstance(schedule, dict):
        warmup = schedule.get("warmup_fraction", 0) * schedule.get("steps", 0)
    else:  # points warm up until their first peak
        warmup = max(schedule or [[0, 0]], key=lambda point: point[1])[0]
    return float(config.get("learning_starts", 0) + warmup)
