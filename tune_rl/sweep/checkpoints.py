"""Decides when trials save, and which of their checkpoints stay."""

import contextlib
import math
import time
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from tune_rl._ray.trials import forget_checkpoints, latest_save
from tune_rl.records.history import Sweep
from tune_rl.records.summary import checkpoint_metric, merit
from tune_rl.search.trial_source import tune_checkpoint

_MAX_SECONDS_UNSAVED = 300


class CheckpointKeeper(tune.Callback):
    """Keeps each trial's latest and best checkpoints, and any that another trial starts from.

    Tune's `num_to_keep` would rewrite the state of the whole sweep at every checkpoint. With no
    `interval`, the scheduler does the saving, and lends checkpoints.
    """

    def __init__(
        self, interval: int | None, metric: str, mode: str, past: Sweep, time_budget_s: float | None
    ) -> None:
        self._is_timed = time_budget_s is not None
        self._seconds = min(_MAX_SECONDS_UNSAVED, max((time_budget_s or math.inf) / 10, 1))
        self._interval = interval
        self._metric = checkpoint_metric(metric)
        self._mode = mode
        self._past = past
        self._kept: dict[str, list[tuple[float, Any]]] = {}
        self._last_save: dict[str, tuple[int, float]] = {}  # steps, and clock time

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        saved = latest_save(trial)
        steps = saved.metrics["timesteps_total"] if saved else 0
        self._last_save[trial.trial_id] = (steps, time.monotonic())
        if trial.trial_id not in self._kept:
            before = self._past.trials.get(trial.trial_id)
            storage: Any = trial.storage
            self._kept[trial.trial_id] = [
                (old.result.value(self._metric), tune_checkpoint(old, storage.storage_filesystem))
                for old in (before.checkpoints if before else [])
            ]

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        steps, then = self._last_save[trial.trial_id]
        due = self._is_timed and not steps  # so that there is a policy whenever the time runs out
        if self._interval:
            due |= result["timesteps_total"] // self._interval > steps // self._interval
            due |= time.monotonic() - then > self._seconds
        if due:
            result["should_checkpoint"] = True

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: tune.Checkpoint, **info: Any
    ) -> None:
        result = trial.last_result
        self._last_save[trial.trial_id] = (result["timesteps_total"], time.monotonic())
        flat = result if self._metric in result else flatten_dict(result)
        score = flat.get(self._metric, math.nan)
        kept = [entry for entry in self._kept[trial.trial_id] if entry[1].path != checkpoint.path]
        kept.append((score, checkpoint))
        best = max(reversed(kept), key=lambda entry: merit(entry[0], self._mode))[1]
        needed = {checkpoint.path, best.path}
        if not self._interval:
            others = [other for other in trials if other is not trial and not other.is_finished()]
            needed |= {other.checkpoint.path for other in others if other.checkpoint}
        self._kept[trial.trial_id] = [entry for entry in kept if entry[1].path in needed]
        for _, old in kept:
            if old.path not in needed:
                with contextlib.suppress(OSError):  # at worst it takes up space
                    old.filesystem.delete_dir(old.path)
        forget_checkpoints(trial)
