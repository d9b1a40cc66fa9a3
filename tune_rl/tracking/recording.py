"""Turns the events of one run of Tune into lines of its journal, with why each trial ended."""

import functools
import json
import re
from typing import Any

import pyarrow.fs
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.utils import flatten_dict

from tune_rl._ray.experiment import Experiment, error_text, restored_result
from tune_rl._ray.trials import read_note
from tune_rl.records.files import RECOMMENDATION_FILE
from tune_rl.records.journal import JournalWriter

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CLOCKS = ("training_iteration", "timesteps_total", "time_total_s")
_PRUNED = ("pruned", "stopped early by the scheduler")
_AT_LIMIT = ("finished", "reached the scheduler's limit")


class Recording:
    def __init__(self, experiment: Experiment, journal: JournalWriter, resumable: bool) -> None:
        self.journal = journal
        self._experiment = experiment
        self._cut_off_status = "interrupted" if resumable else "finished"
        self._open: dict[str, Trial] = {}
        self._verdicts: dict[str, tuple[str, str]] = {}
        self._went_on: dict[str, dict[str, Any]] = {}  # each trial's last result before its end
        self._trainers: dict[str, type] = {}  # whose defaults the journal has, by algorithm
        self._all_stopped = False

    def start(self, trial: Trial) -> None:
        self._open[trial.trial_id] = trial
        self._verdicts.pop(trial.trial_id, None)
        self._note_defaults(trial)
        self.journal.start(
            trial.trial_id,
            trial.config,
            name=trial.custom_trial_name,
            searched=[str(key).replace("/", ".") for key in trial.evaluated_params],
            role=read_note(trial, "role"),
            checkpoint=self._location(trial.checkpoint) if trial.checkpoint else None,
            saved_at=restored_result(trial),
        )

    def _note_defaults(self, trial: Trial) -> None:
        algorithm = str(trial.config.get("algorithm", ""))
        trainable = trial.get_trainable_cls()
        trainer = getattr(trainable, "trainers", {}).get(algorithm, trainable)
        if hasattr(trainer, "config_class") and self._trainers.get(algorithm) is not trainer:
            self._trainers[algorithm] = trainer
            self.journal.defaults(algorithm, trainer.config_class.model_construct().to_dict())

    def result(self, trial: Trial, result: dict[str, Any]) -> None:
        self.journal.result(trial.trial_id, result)
        if result.get("done"):  # but the trial ends only once its last checkpoint is saved
            self._verdicts[trial.trial_id] = self._why_stopped(trial, result)
        else:
            self._went_on[trial.trial_id] = result

    def checkpoint(self, trial: Trial, checkpoint: tune.Checkpoint) -> None:
        self.journal.checkpoint(trial.trial_id, self._location(checkpoint))

    def fail(self, trial: Trial, will_retry: bool) -> None:
        if read_note(trial, "replaced"):  # by another attempt, under the same id
            return
        if trial.trial_id not in self._open:  # it failed in its constructor
            self.start(trial)
        error = _COLOUR.sub("", error_text(trial))
        if will_retry:
            self.journal.retry(trial.trial_id, error)
        else:
            self._end(trial, "failed", "raised an error", error)

    def complete(self, trial: Trial) -> None:
        if trial.trial_id not in self._open:  # a scheduler dropped it while it waited
            self.start(trial)
        if trial.trial_id in self._verdicts:
            self._end(trial, *self._verdicts[trial.trial_id])
        elif trial.status == Trial.RUNNING and trial.last_result.get("done"):
            self._end(trial, "finished", "completed")  # a function that returned
        else:
            self._end(trial, "pruned", read_note(trial, "pruned_because") or _PRUNED[1])

    def step(self) -> None:
        # Without a word to callbacks, a stopper ends all trials in a step. Ctrl-C does after it.
        self._all_stopped = {trial.status for trial in self._open.values()} == {Trial.TERMINATED}
        self.journal.check()  # from any other event, Tune would wrap the error or swallow it

    def close(self, trials: list[Trial]) -> None:
        experiment = self._experiment
        if self._all_stopped and not experiment.failed_fast():
            reason = "time budget spent" if experiment.timed_out() else "sweep's stop condition"
            for trial in [t for t in self._open.values() if t.has_reported_at_least_once]:
                verdict = self._verdicts.get(trial.trial_id, (self._cut_off_status, reason))
                self._end(trial, *verdict)
        for trial in trials:  # others may have gone further since
            if self._verdicts.get(trial.trial_id) == _AT_LIMIT and self._outrun(trial.last_result):
                self._end(trial, *_PRUNED)
        if (path := experiment.staging / RECOMMENDATION_FILE).exists():
            self.journal.recommend(**json.loads(path.read_bytes()))
        self.journal.close()

    def _end(self, trial: Trial, status: str, reason: str, error: str | None = None) -> None:
        self._open.pop(trial.trial_id, None)
        self.journal.end(trial.trial_id, status, reason, error)

    def _location(self, checkpoint: tune.Checkpoint) -> str:
        """A path for a local checkpoint, a URI for any other."""
        if isinstance(checkpoint.filesystem, pyarrow.fs.LocalFileSystem):
            return str(checkpoint.path)
        return f"{self._experiment.filesystem.type_name}://{checkpoint.path}"

    def _why_stopped(self, trial: Trial, result: dict[str, Any]) -> tuple[str, str]:
        """Tune marks a result done in one way, whether the trial, a stopper or a scheduler asks."""
        if reason := read_note(trial, "pruned_because"):
            return "pruned", reason
        flat = flatten_dict(result)
        for key, limit in trial.stopping_criterion.items():
            if key in flat and flat[key] >= limit:
                return "finished", f"reached {key} {limit}"
        if reason := result.get("stop_reason") or read_note(trial, "finished_because"):
            return "finished", str(reason)
        if _ends_only_when_told(trial) and self._stoppers_give_reasons:
            return _PRUNED if self._outrun(result) else _AT_LIMIT
        # It may have solved its task, so it must not rank below those that ran to the end.
        return "finished", "stopped by itself, a stopper or the scheduler"

    @functools.cached_property
    def _stoppers_give_reasons(self) -> bool:
        return all(_is_ours(type(stopper)) for stopper in self._experiment.trial_stoppers())

    def _outrun(self, result: dict[str, Any]) -> bool:
        """Whether a trial was let go on from as far, which a scheduler's limit would not allow."""
        return any(
            all(int(other[clock]) >= int(result[clock]) for clock in _CLOCKS)
            for other in self._went_on.values()
        )


def _ends_only_when_told(trial: Trial) -> bool:
    """Our trainers never report `done`, but a subclass or a config's callbacks may."""
    return _is_ours(trial.get_trainable_cls()) and not trial.config.get("callbacks")


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("tune_rl.")
