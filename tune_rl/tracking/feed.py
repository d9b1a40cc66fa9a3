"""Carries a journal to a tracker. Live logging and `sync` are this same code."""

import bisect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tune_rl.errors import ConfigError
from tune_rl.records.checkpoints import best_checkpoint, shipped_checkpoint
from tune_rl.records.history import Trial
from tune_rl.records.reader import JournalReader
from tune_rl.records.summary import recommendation
from tune_rl.tracking import description, files
from tune_rl.tracking.keys import digest
from tune_rl.tracking.settings import Settings
from tune_rl.tracking.tracker import Files, Held, Tracker, Watch, explain

_ROWS_PER_BATCH = 50
_SWEEP = ""  # the key of the sweep's own seal
_NOTHING_TO_PLAY = "gif: the best trial has no checkpoint of a tune_rl trainer to play."

T = TypeVar("T")


class Feed:
    """Sends a tracker whatever it lacks of a journal.

    The journal is the queue, so nothing piles up in memory during an outage. The tracker is asked
    what it holds, so nothing is lost or sent twice, whenever either side was stopped.
    """

    def __init__(
        self,
        folder: Path,
        tracker: Tracker,
        settings: Settings,
        watch: Watch,
        storage: Any = None,
        make_gif: Callable[[Path, Path], None] | None = None,
    ) -> None:
        self.tracker = tracker
        self._watch = watch
        self._make_gif = make_gif
        self._gaps: dict[str, str] = {}  # by trial id: why some of its files are missing
        self._unconfirmed: dict[str, str] = {}  # by trial id: why its upload failed
        self._reader = JournalReader(folder, keep_metrics=False)
        self.sweep = self._reader.sweep
        self._settings = settings
        self._storage = storage
        self._connected = self._has_shown_link = False
        self._waiting: set[str] = set()
        self._seals: dict[str, str] = {}
        self._held: dict[str, Held] = {}

    def send(self) -> None:
        """Brings the tracker level with the journal. If it raises, call it again later."""
        was_running = self.sweep.running
        self._waiting |= self._reader.refresh()
        if was_running and not self.sweep.running:
            self._connected = False  # to make up for all that was refused or deleted on the way
        try:
            self._send_waiting()
        except Exception:
            # The failed call may or may not have taken effect. Ask again what is there.
            self._connected = False
            raise

    def gap(self) -> str | None:
        """Why the record is not whole, though `send` did not raise."""
        kinds = {"files are missing": self._gaps, "the upload failed": self._unconfirmed}
        for kind, causes in kinds.items():
            if causes:
                trial, cause = next(iter(causes.items()))
                return f"{kind} for {len(causes)} trial(s); for {trial or 'the summary'}: {cause}"
        return None

    def _send_waiting(self) -> None:
        sweep = self.sweep
        self._settle(wait=False)
        if not self._connected:
            self._seals = self._call(self.tracker.connect, sweep)
            self._held = {key: held for key, held in self._held.items() if key in self._seals}
            # Files that were refused may well be again, so they wait for the sweep's end.
            later = {*self._gaps, *self._unconfirmed} if sweep.running else set()
            self._waiting |= sweep.trials.keys() - later
            self._connected = True
        if (sweep.total_timesteps or sweep.deadline) and sweep.running and not self._has_shown_link:
            self._has_shown_link = True
            self._watch.notify(self.tracker.where())
        has_news, refusal = bool(self._waiting), self._send_trials()
        if (
            has_news
            and sweep.running
            and sweep.chooses_length
            and (leader := recommendation(sweep))
        ):
            self._call(self.tracker.show_leader, leader["text"], leader["score"])
        if not sweep.running:
            seal = "" if refusal else digest(sweep.last_time)
            if refusal or self._seals.get(_SWEEP) != seal:
                self._unconfirmed.pop(_SWEEP, None)
                self._call(self.tracker.conclude, seal)
                self._seals[_SWEEP] = seal
        self._settle(wait=not sweep.running)
        if refusal:
            raise refusal

    def _send_trials(self) -> Exception | None:
        """A trial that the tracker refuses must not hold up the rest. Returns the first refusal."""
        best, refusal = description.winner(self.sweep), None
        if best:
            self._waiting.add(best.id)
        trials = map(self.sweep.trials.__getitem__, self._waiting)
        # The best has the most to upload, and may have to wait for its own earlier upload.
        for trial in sorted(trials, key=lambda trial: (trial is best, description.number(trial))):
            try:
                self._send_trial(trial, trial is best)
                self._waiting.remove(trial.id)
            except Exception as error:
                self._held.pop(trial.id, None)
                refusal = refusal or error
                self._call(self.tracker.ping)
        return refusal

    def _settle(self, wait: bool) -> None:
        failures = self._call(self.tracker.settle, wait)
        self._unconfirmed |= failures
        self._seals |= dict.fromkeys(failures, "")

    def _send_trial(self, trial: Trial, is_best: bool) -> None:
        ended = trial.status != "running"
        extras: tuple[Any, ...] = (self._settings.checkpoints, is_best and self._settings.gif)
        if is_best and (start := self.sweep.starting_policy):
            extras += (shipped_checkpoint(self.sweep, trial) is start,)
        seal = digest(trial.status, trial.end_time, is_best, extras)
        if ended and self._seals.get(trial.id) == seal:
            return
        if trial.id not in self._held:
            self._seals[trial.id] = self._seals[_SWEEP] = ""  # the sweep's run links to its trials'
            self._unconfirmed.pop(trial.id, None)
            self._held[trial.id] = self._call(self.tracker.open, trial)
        self._send_results(trial)
        if ended:
            self._send_files(trial, is_best)
            self._seals[trial.id] = seal = "" if trial.id in self._gaps else seal
            self._call(self.tracker.close, trial, is_best, seal)
            del self._held[trial.id]

    def _send_results(self, trial: Trial) -> None:
        results, held = trial.results, self._held[trial.id]
        if _was_replayed(trial, held) and self._call(self.tracker.erase, trial):
            held = self._held[trial.id] = Held()
        # Where nothing can be erased, the first attempt at a step stays and its replay is skipped.
        first = bisect.bisect_right(
            range(len(results)),
            (held.step, held.number),
            key=lambda index: (results[index].env_steps, index + 1),
        )
        for start in range(first, len(results), _ROWS_PER_BATCH):
            batch = self._reader.metrics_of(results[start : start + _ROWS_PER_BATCH])
            rows = [
                description.row(self.sweep, trial, index, metrics)
                for index, metrics in enumerate(batch, start)
            ]
            self._call(self.tracker.log, trial, rows)
            self._held[trial.id] = Held(rows[-1].step, start + len(rows), rows[-1].time_ms)

    def _send_files(self, trial: Trial, is_best: bool) -> None:
        """A file that cannot be read or stored must not hold up the other trials."""
        self._gaps.pop(trial.id, None)
        with tempfile.TemporaryDirectory(prefix="tune-rl-") as temporary:
            folder = Path(temporary)
            files.write_documents(trial, folder)
            found = Files(folder, {}, None, None)
            wanted = {"all": True, "winner": is_best, "none": False}[self._settings.checkpoints]
            source = (self._storage, self._expect_transfer)
            saved = (shipped_checkpoint if is_best else best_checkpoint)(self.sweep, trial)
            try:
                # An interrupted trial will go on, and whoever pressed Ctrl-C is waiting.
                if wanted and trial.status != "interrupted":
                    copies = self._call(files.copy_checkpoints, saved, trial, folder, *source)
                    found = found._replace(checkpoints=copies)
                    if is_best and copies and files.is_policy(copies["best"]):
                        found = found._replace(policy=copies["best"])
                if is_best and self._settings.gif:
                    if not (saved and found.policy and self._make_gif):
                        raise ConfigError(_NOTHING_TO_PLAY)
                    # Its environment may need the secrets that the copy lacks.
                    with files.on_this_machine(saved, *source) as whole:
                        self._watch.expect(None)
                        self._make_gif(whole, folder / "best.gif")
                    found = found._replace(gif=folder / "best.gif")
            except Exception as error:
                self._gaps[trial.id] = explain(error)
            try:
                self._call(self.tracker.attach, trial, found)
            except Exception as error:
                self._gaps[trial.id] = explain(error)

    def _expect_transfer(self, size: int) -> None:
        self._watch.expect(self._settings.transfer_time(size))

    def _call(self, method: Callable[..., T], *args: Any) -> T:
        self._watch.expect(self._settings.patience)
        try:
            return method(*args)
        finally:
            self._watch.expect(None)


def _was_replayed(trial: Trial, held: Held) -> bool:
    """Whether the trial has gone back on the last result that its run holds."""
    if held.number == 0:
        return False
    if held.number > len(trial.results):
        return True
    return description.milliseconds(trial.results[held.number - 1].time) != held.time_ms
