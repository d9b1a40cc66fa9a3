"""The Tune callback that writes a sweep's journal."""

import functools
import json
import os
import re
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import tune
from ray.tune.experiment import Trial

from tune_rl._ray.experiment import Experiment, error_text, restored_result
from tune_rl._ray.trials import read_note
from tune_rl.config.dicts import to_json
from tune_rl.errors import ConfigError
from tune_rl.records.files import RECOMMENDATION_FILE
from tune_rl.records.journal import JournalWriter
from tune_rl.records.values import redact_secrets_of
from tune_rl.tracking.endings import Endings, TrialEnd
from tune_rl.tracking.journal_settings import JournalSettings, journal_settings

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class _TuneRun:
    """The state of one run of Tune, which its journal callbacks share. The first of them writes."""

    # Once the journal is open:
    experiment: Experiment
    endings: Endings

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials
        self.callbacks: list[JournalCallback] = []
        self.journal: JournalWriter | None = None
        self.postponed: list[Callable[[JournalWriter], None]] = []
        self.trainers: dict[str, type] = {}  # whose defaults the journal has, by algorithm


# Callbacks know their run only by its list of trials, so the key is that list's id.
_runs: weakref.WeakValueDictionary[int, _TuneRun] = weakref.WeakValueDictionary()


class JournalCallback(tune.Callback):
    """Records what every trial does in `journal.jsonl`.

    The tracker callbacks are journal callbacks too. All that are in one run share one journal, and
    the arguments that any of them is given.

    Args:
        folder: A local folder for the journal. Default: that of Tune's experiment.
        name: The sweep's. Default: that of Tune's experiment.
        metric: What ranks the trials. Default: Tune's, or else `score`.
        mode: `max` or `min`. `tune.run` hides its own from callbacks.
        resumable: Whether trials that a time budget cuts off count as interrupted. Otherwise they
            count as finished, since Tune will never run them again.

    Raises:
        ConfigError: `mode` is unknown, or `folder` is a URI.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
        resumable: bool = False,
    ) -> None:
        if mode not in (None, "max", "min"):
            raise ConfigError(f"mode: must be 'max' or 'min', not {mode!r}.")
        if "://" in str(folder):
            raise ConfigError("folder: must be a local path. Only Tune's storage can be a URI.")
        self._given: dict[str, Any] = {
            "folder": None if folder is None else Path(folder).expanduser().resolve(),
            "name": name,
            "metric": metric,
            "mode": mode,
            "resumable": resumable or None,
        }
        self._run = _TuneRun([])

    @property
    def journal(self) -> JournalWriter | None:
        """While it is open."""
        return self._run.journal

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._run.trials is not trials:
            self._run = _runs.setdefault(id(trials), _TuneRun(trials))
            self._run.callbacks.append(self)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._writes and trials:
            journal = self.journal or self._open()
            self._run.endings.note_step()
            journal.check()  # from any other event, Tune would wrap the error or swallow it

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._write_when_open(functools.partial(self._write_start, trial))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if self._writes and self.journal:
            self.journal.result(trial.trial_id, result)
            self._run.endings.note_result(trial, result)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: tune.Checkpoint, **info: Any
    ) -> None:
        if self._writes and self.journal:
            self.journal.checkpoint(trial.trial_id, self._location(checkpoint))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._write_when_open(functools.partial(self._write_failure, trial, will_retry=True))

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._write_when_open(functools.partial(self._write_failure, trial, will_retry=False))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._write_when_open(functools.partial(self._write_completion, trial))

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        if self._writes and self.journal:
            self._close(self.journal)
        self._run = _TuneRun([])

    def __getstate__(self) -> dict[str, Any]:
        # Tuner pickles its callbacks. An open file cannot travel.
        return self.__dict__ | {"_run": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_run": _TuneRun([])}

    def _before_opening(self, settings: JournalSettings) -> None:
        """For trackers. A ConfigError ends the run, and no journal is begun."""

    def _after_opening(self, settings: JournalSettings) -> None:
        """For trackers."""

    def _after_closing(self) -> None:
        """For trackers."""

    @property
    def _writes(self) -> bool:
        return self._run.callbacks[:1] == [self]

    def _open(self) -> JournalWriter:
        """Only after Tune's first step, when a trial and the saved state can tell about the run."""
        run = self._run
        run.experiment = Experiment(run.trials[0])
        given = [callback._given for callback in run.callbacks]
        settings = journal_settings(given, run.experiment, run.trials[0].get_trainable_cls())
        for callback in run.callbacks:
            callback._before_opening(settings)
        run.endings = Endings(run.experiment, settings.resumable)
        run.journal = JournalWriter(
            settings.folder, settings.name, settings.metric, settings.mode, run.experiment.mutates
        )
        for write in run.postponed:
            write(run.journal)
        for callback in run.callbacks:
            callback._after_opening(settings)
        return run.journal

    def _write_when_open(self, write: Callable[[JournalWriter], None]) -> None:
        """A trial may start or end within Tune's first step. Its results come later."""
        if self._writes and self.journal:
            write(self.journal)
        elif self._writes:
            self._run.postponed.append(write)

    def _write_start(self, trial: Trial, journal: JournalWriter) -> None:
        self._run.endings.note_start(trial)
        self._write_defaults(trial, journal)
        journal.start(
            trial.trial_id,
            trial.config,
            name=trial.custom_trial_name,
            searched=[str(key).replace("/", ".") for key in trial.evaluated_params],
            role=read_note(trial, "role"),
            checkpoint=self._location(trial.checkpoint) if trial.checkpoint else None,
            saved_at=restored_result(trial),
        )

    def _write_defaults(self, trial: Trial, journal: JournalWriter) -> None:
        algorithm = str(trial.config.get("algorithm", ""))
        trainable = trial.get_trainable_cls()
        trainer = getattr(trainable, "trainers", {}).get(algorithm, trainable)
        if hasattr(trainer, "config_class") and self._run.trainers.get(algorithm) is not trainer:
            self._run.trainers[algorithm] = trainer
            journal.defaults(algorithm, trainer.config_class.model_construct().to_dict())

    def _write_failure(self, trial: Trial, journal: JournalWriter, will_retry: bool) -> None:
        if read_note(trial, "replaced"):  # by another attempt, under the same id
            return
        if not self._run.endings.is_under_way(trial):  # it failed in its constructor
            self._write_start(trial, journal)
        error = redact_secrets_of(to_json(trial.config), _COLOUR.sub("", error_text(trial)))
        if will_retry:
            journal.retry(trial.trial_id, error)
        else:
            self._write_end(trial, journal, TrialEnd("failed", "raised an error"), error)

    def _write_completion(self, trial: Trial, journal: JournalWriter) -> None:
        if not self._run.endings.is_under_way(trial):  # a scheduler dropped it while it waited
            self._write_start(trial, journal)
        self._write_end(trial, journal, self._run.endings.of_completed(trial))

    def _write_end(
        self, trial: Trial, journal: JournalWriter, ending: TrialEnd, error: str | None = None
    ) -> None:
        self._run.endings.note_end(trial)
        journal.end(trial.trial_id, ending.status, ending.reason, error)

    def _close(self, journal: JournalWriter) -> None:
        run = self._run
        run.journal = None
        for trial, ending in run.endings.known_only_at_the_end(run.trials):
            self._write_end(trial, journal, ending)
        if (path := run.experiment.staging / RECOMMENDATION_FILE).exists():
            journal.recommend(**json.loads(path.read_bytes()))
        journal.close()
        for callback in run.callbacks:
            callback._after_closing()

    def _location(self, checkpoint: tune.Checkpoint) -> str:
        """A path for a local checkpoint, a URI for any other."""
        if isinstance(checkpoint.filesystem, pyarrow.fs.LocalFileSystem):
            return str(checkpoint.path)
        return f"{self._run.experiment.filesystem.type_name}://{checkpoint.path}"
