"""The Tune callback that writes a sweep's journal."""

import os
import re
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from tune_rl.errors import ConfigError
from tune_rl.records.journal import JournalWriter
from tune_rl.tracking.tune_run import (
    TuneRun,
    error_text,
    restored_result,
    skip_unreported_statistics,
    why_pruned,
)

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class JournalCallback(tune.Callback):
    """Records what every trial does in `folder/journal.jsonl`.

    `folder` and `name` default to those of Tune's experiment, and `metric` and `mode` to those
    given to Tune, or else "score" and "max". The tracker callbacks are journal callbacks too.
    However many are in one run, they share these settings, and the first writes the journal.

    Trials that are cut off because the whole sweep stops, as on a time budget, count as finished,
    since Tune will never run them again. With `resumable` they count as interrupted.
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
        self._recording: _Recording | None = None
        skip_unreported_statistics()

    def setup(self, *args: Any, **info: Any) -> None:
        run = TuneRun()
        peers = [peer for peer in run.callbacks if isinstance(peer, JournalCallback)]
        if self not in peers:  # another callback wraps this one
            peers.append(self)
        self._recording = None
        folder = _agreed(peers, "folder") or run.folder
        if peers[0] is self:
            metric = _agreed(peers, "metric") or run.metric or "score"
            mode = _agreed(peers, "mode") or (run.mode if metric == run.metric else None) or "max"
            name = _agreed(peers, "name") or run.name
            for peer in peers:  # first, so that a wrong setting leaves no journal behind
                peer._prepare(folder, name)
            journal = JournalWriter(folder, name, metric, mode, run.mutates)
            cut_off = "interrupted" if _agreed(peers, "resumable") else "finished"
            self._recording = _Recording(run, journal, cut_off)
        self._begin(run, folder)

    def _prepare(self, folder: Path, name: str) -> None:
        """For subclasses: the journal is about to be opened."""

    def _begin(self, run: TuneRun, folder: Path) -> None:
        """For subclasses: the journal is open."""

    def on_trial_start(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if self._recording:
            self._recording.start(trial)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if self._recording:
            self._recording.result(trial, result)

    def on_checkpoint(
        self, iteration: int, trials: Any, trial: Trial, checkpoint: tune.Checkpoint, **info: Any
    ) -> None:
        if self._recording:
            self._recording.checkpoint(trial, checkpoint)

    def on_trial_recover(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if self._recording:
            self._recording.fail(trial, will_retry=True)

    def on_trial_error(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if self._recording:
            self._recording.fail(trial, will_retry=False)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Trial, **info: Any) -> None:
        if self._recording:
            self._recording.complete(trial)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        recording, self._recording = self._recording, None
        if recording:
            recording.close(trials)

    def __getstate__(self) -> dict[str, Any]:
        # Tuner pickles its callbacks. An open file cannot travel.
        return self.__dict__ | {"_recording": None}


class _Recording:
    """Turns the events of one `tune.run` into lines of the journal."""

    def __init__(self, run: TuneRun, journal: JournalWriter, cut_off_status: str) -> None:
        self._cut_off_status = cut_off_status
        self._run = run
        self._journal = journal
        self._open: set[str] = set()
        self._verdicts: dict[str, tuple[str, str]] = {}
        run.watch_stopper()

    def start(self, trial: Trial) -> None:
        self._open.add(trial.trial_id)
        self._verdicts.pop(trial.trial_id, None)
        self._journal.start(
            trial.trial_id,
            trial.config,
            name=trial.custom_trial_name,
            searched=[str(key).replace("/", ".") for key in trial.evaluated_params],
            checkpoint=self._run.location(trial.checkpoint) if trial.checkpoint else None,
            saved_at=restored_result(trial),
        )

    def result(self, trial: Trial, result: dict[str, Any]) -> None:
        self._journal.result(trial.trial_id, result)
        if result.get("done"):
            # The trial ends only once its last checkpoint is saved.
            self._verdicts[trial.trial_id] = self._run.why_stopped(trial, result)

    def checkpoint(self, trial: Trial, checkpoint: tune.Checkpoint) -> None:
        self._journal.checkpoint(trial.trial_id, self._run.location(checkpoint))

    def fail(self, trial: Trial, will_retry: bool) -> None:
        if trial.trial_id not in self._open:  # it failed in its constructor
            self.start(trial)
        error = _COLOUR.sub("", error_text(trial))
        if will_retry:
            self._journal.retry(trial.trial_id, error)
        else:
            self._end(trial, "failed", "raised an error", error)

    def complete(self, trial: Trial) -> None:
        if trial.trial_id not in self._open:  # a scheduler dropped it while it waited
            self.start(trial)
        if trial.trial_id in self._verdicts:
            self._end(trial, *self._verdicts.pop(trial.trial_id))
        elif trial.status == Trial.RUNNING and trial.last_result.get("done"):
            self._end(trial, "finished", "completed")  # a function that returned
        else:
            self._end(trial, "pruned", why_pruned(trial))

    def close(self, trials: list[Trial]) -> None:
        # Tune tells callbacks nothing about the trials that end because the whole sweep does.
        reason = self._run.why_all_stopped()
        for trial in trials:
            if reason and trial.trial_id in self._open and trial.has_reported_at_least_once:
                verdict = self._verdicts.get(trial.trial_id, (self._cut_off_status, reason))
                self._end(trial, *verdict)
        self._journal.close()

    def _end(self, trial: Trial, status: str, reason: str, error: str | None = None) -> None:
        self._open.discard(trial.trial_id)
        self._journal.end(trial.trial_id, status, reason, error)


def _agreed(callbacks: list[JournalCallback], setting: str) -> Any:
    """The one value that the callbacks of a run give for a setting; None if none gives it."""
    values = {callback._given[setting] for callback in callbacks} - {None}
    if len(values) > 1:
        shown = " and ".join(sorted(repr(str(value)) for value in values))
        raise ConfigError(f"{setting}: one run has one journal, but its callbacks give {shown}.")
    return values.pop() if values else None
