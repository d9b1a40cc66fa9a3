"""Decides when trials save, and which of their checkpoints stay."""

import contextlib
import math
import time
from typing import Any, NamedTuple

from pyarrow.fs import FileType
from ray import tune
from ray.tune.experiment import Trial

from tune_rl._ray.trials import forget_checkpoints, latest_save, read_note, start_from, start_over
from tune_rl.records.checkpoints import checkpoint_metric, checkpoint_rank_key
from tune_rl.records.history import Sweep
from tune_rl.records.values import is_new_measurement, scalars
from tune_rl.search.adapters.trial_source import tune_checkpoint, tune_result

_MAX_SECONDS_UNSAVED = 300


class _Saved(NamedTuple):
    is_measured: bool
    checkpoint: Any
    result: dict[str, Any]


class CheckpointKeeper(tune.Callback):
    """Keeps each trial's latest and best checkpoints, and any that another trial starts from.

    Until a trial ends, the one before its latest stays too, in case that one is damaged.
    Tune's `num_to_keep` would rewrite the state of the whole sweep at every checkpoint. With no
    `interval`, the scheduler does the saving, and lends checkpoints. A run of `explain` saves only
    at its end, since a resume starts it again.

    With `waits_for_score`, a save that is due waits for an iteration that is evaluated, so that its
    weights have a score of their own.
    """

    def __init__(
        self, past: Sweep, interval: int | None, time_budget_s: float | None, waits_for_score: bool
    ) -> None:
        self._waits_for_score = waits_for_score
        self._is_timed = time_budget_s is not None
        self._seconds = min(_MAX_SECONDS_UNSAVED, max((time_budget_s or math.inf) / 10, 1))
        self._interval = interval
        self._metric = checkpoint_metric(past.metric)
        self._past = past
        self._kept: dict[str, list[_Saved]] = {}
        self._ended: list[Trial] = []
        self._last_save: dict[str, tuple[int, float]] = {}  # steps, and clock time

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        saved = latest_save(trial)
        steps = saved.metrics["timesteps_total"] if saved else 0
        self._last_save[trial.trial_id] = (steps, time.monotonic())
        if trial.trial_id not in self._kept:
            before = self._past.trials.get(trial.trial_id)
            storage: Any = trial.storage
            self._kept[trial.trial_id] = [
                _Saved(
                    old.result.measures(self._metric),
                    tune_checkpoint(old, storage.storage_filesystem),
                    tune_result(old),
                )
                for old in (before.checkpoints if before else [])
            ]

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if self._is_due(trial, result):
            result["should_checkpoint"] = True

    def _is_due(self, trial: Trial, result: dict[str, Any]) -> bool:
        steps = result["timesteps_total"]
        if (role := read_note(trial, "role")) and role["stage"] == "explain":
            return False
        saved_steps, saved_at = self._last_save[trial.trial_id]
        is_anytime = self._is_timed or (
            self._past.chooses_length and not self._past.trials[trial.trial_id].number
        )
        if is_anytime and not saved_steps:  # so that there is a policy whenever the search ends
            return True
        if not self._interval:
            return False
        is_measured, kept = self._is_measured(result), self._kept[trial.trial_id]
        if is_measured and kept and not kept[-1].is_measured:
            return True
        is_new_interval: bool = steps // self._interval > saved_steps // self._interval
        is_due = is_new_interval and (is_measured or not self._waits_for_score)
        return is_due or time.monotonic() - saved_at > self._seconds

    def _is_measured(self, result: dict[str, Any]) -> bool:
        return is_new_measurement(result, self._metric)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: tune.Checkpoint, **info: Any
    ) -> None:
        result = trial.last_result
        self._last_save[trial.trial_id] = (result["timesteps_total"], time.monotonic())
        self._forget(trial, checkpoint)
        self._kept[trial.trial_id].append(_Saved(self._is_measured(result), checkpoint, result))
        self._prune(trial, trials, latest=2)
        forget_checkpoints(trial)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._ended.append(trial)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        while self._ended:  # only now is it certain that the journal has the last checkpoint
            trial = self._ended.pop()
            if self._kept.get(trial.trial_id):
                self._prune(trial, trials, latest=1)
                if not read_note(trial, "paused_because"):
                    del self._kept[trial.trial_id]

    def fall_back(self, trial: Trial) -> int:
        """Makes the trial start from an earlier checkpoint or from none, and returns the step."""
        self._forget(trial, trial.checkpoint)
        for _, checkpoint, result in reversed(self._kept[trial.trial_id]):
            with contextlib.suppress(OSError):  # if storage is down, restoring will say so
                if checkpoint.filesystem.get_file_info(checkpoint.path).type == FileType.NotFound:
                    continue
            start_from(trial, checkpoint, result)
            return int(result["timesteps_total"])
        start_over(trial)
        return 0

    def _forget(self, trial: Trial, checkpoint: Any) -> None:
        kept = self._kept[trial.trial_id]
        kept[:] = [saved for saved in kept if saved.checkpoint.path != checkpoint.path]

    def _rank_key(self, trial: Trial, saved: _Saved) -> tuple[float, ...]:
        measured = scalars(saved.result), saved.result["timesteps_total"], saved.is_measured
        return checkpoint_rank_key(self._past, trial.trial_id, trial.config, *measured)

    def _prune(self, trial: Trial, trials: list[Trial], latest: int) -> None:
        kept = self._kept[trial.trial_id]
        best = max(reversed(kept), key=lambda saved: self._rank_key(trial, saved))
        needed = {saved.checkpoint.path for saved in (best, *kept[-latest:])}
        if not self._interval:
            others = [other for other in trials if other is not trial and not other.is_finished()]
            needed |= {other.checkpoint.path for other in others if other.checkpoint}
        for _, old, _ in kept:
            if old.path not in needed:
                with contextlib.suppress(OSError):  # at worst it takes up space
                    old.filesystem.delete_dir(old.path)
        kept[:] = [saved for saved in kept if saved.checkpoint.path in needed]
