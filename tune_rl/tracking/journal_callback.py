"""The Tune callback that writes a sweep's journal."""

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import tune
from ray.tune.experiment import Trial

from tune_rl._ray.experiment import Experiment
from tune_rl.errors import ConfigError
from tune_rl.records.journal import JOURNAL_FILE, JournalWriter
from tune_rl.records.standings import RETURNS
from tune_rl.tracking.recording import Recording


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
        self._run: _Shared | None = None

    @property
    def journal(self) -> JournalWriter | None:
        """While it is open."""
        recording = self._run.recording if self._run else None
        return recording.journal if recording else None

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._run is None or self._run.trials is not trials:
            self._run = _runs.setdefault(id(trials), _Shared(trials))
            self._run.callbacks.append(self)

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._run and trials:
            self._run.open()
            self._record(Recording.step)

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._record(Recording.start, trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        self._record(Recording.result, trial, result)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: tune.Checkpoint, **info: Any
    ) -> None:
        self._record(Recording.checkpoint, trial, checkpoint)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._record(Recording.fail, trial, True)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._record(Recording.fail, trial, False)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        self._record(Recording.complete, trial)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        if self._run:
            self._run.close()
        self._run = None

    def __getstate__(self) -> dict[str, Any]:
        # Tuner pickles its callbacks. An open file cannot travel.
        return self.__dict__ | {"_run": None}

    def _record(self, event: Callable[..., None], *args: Any) -> None:
        if self._run and self._run.callbacks[0] is self:
            self._run.record(event, *args)

    def _opened(self, folder: Path, name: str, filesystem: Any, is_new: bool) -> None:
        """For trackers: the journal is open."""

    def _verify(self, wait: bool) -> None:
        """For trackers: raises ConfigError if the settings have proved wrong."""

    def _closed(self, discarded: bool) -> None:
        """For trackers: the journal is closed."""


class _Shared:
    """What the journal callbacks of one run share. They know it by its list of trials."""

    def __init__(self, trials: list[Trial]) -> None:
        self.trials = trials
        self.callbacks: list[JournalCallback] = []
        self.recording: Recording | None = None
        self._events: list[tuple[Callable[..., None], tuple[Any, ...]]] = []

    def open(self) -> None:
        """Only after a step, when a trial and the saved state can tell about the run."""
        if self.recording:
            return
        experiment = Experiment(self.trials[0])
        is_local = isinstance(experiment.filesystem, pyarrow.fs.LocalFileSystem)
        default = (
            Path(experiment.path) if is_local else Path.home() / "ray_results" / experiment.name
        )
        folder, name = self._agreed("folder") or default, self._agreed("name") or experiment.name
        metric, mode = self._objective(experiment)
        is_new = not (folder / JOURNAL_FILE).exists()
        journal = JournalWriter(folder, name, metric, mode, experiment.mutates)
        self.recording = Recording(experiment, journal, bool(self._agreed("resumable")))
        for callback in self.callbacks:
            callback._opened(folder, name, None if is_local else experiment.filesystem, is_new)

    def record(self, event: Callable[..., None], *args: Any) -> None:
        self._events.append((event, args))  # a trial may start within the first step
        if not self.recording:
            return
        try:
            for callback in self.callbacks:
                callback._verify(wait=any(kind is not Recording.step for kind, _ in self._events))
        except ConfigError:
            self.close(discard=True)  # or the next attempt would count as a resume, unchecked
            raise
        while self._events:
            event, args = self._events.pop(0)
            event(self.recording, *args)

    def close(self, discard: bool = False) -> None:
        recording, self.recording = self.recording, None
        if recording:
            recording.close(self.trials)
            for callback in self.callbacks:
                callback._closed(discard)
            if discard:
                (recording.journal.folder / JOURNAL_FILE).unlink()

    def _objective(self, experiment: Experiment) -> tuple[str, str]:
        known = experiment.objectives
        metric = self._agreed("metric") or (known[0][0] if known else "score")
        mode = self._agreed("mode") or next((m for key, m in known if key == metric and m), None)
        is_trainer = hasattr(self.trials[0].get_trainable_cls(), "config_class")
        is_chosen = bool(known or self._agreed("metric"))
        if mode is None and is_chosen and not (is_trainer and metric in RETURNS):
            raise ConfigError(
                f"mode: tune.run does not tell callbacks whether a higher {metric} is better. Give "
                "mode='max' or mode='min' to the tracking callback too."
            )
        return metric, mode or "max"

    def _agreed(self, setting: str) -> Any:
        """The one value that the callbacks give for a setting; None if none gives it."""
        values = {callback._given[setting] for callback in self.callbacks} - {None}
        if len(values) > 1:
            shown = " and ".join(sorted(repr(str(value)) for value in values))
            raise ConfigError(
                f"{setting}: one run has one journal, but its callbacks give {shown}."
            )
        return values.pop() if values else None


_runs: weakref.WeakValueDictionary[int, _Shared] = weakref.WeakValueDictionary()
