"""Keeps best/ up to date while a search for the best policy runs, so that it can end any time."""

import contextlib
import time
from typing import Any

from ray import tune

from tune_rl.errors import StorageError
from tune_rl.records.reader import JournalReader
from tune_rl.sweep.folder import SweepFolder
from tune_rl.tracking import JournalCallback

_EVERY_S = 2


class BestPolicyWriter(tune.Callback):
    """It also tells the journal's readers when the search will end."""

    def __init__(
        self, folder: SweepFolder, recorder: JournalCallback, seconds: float | None
    ) -> None:
        self._folder, self._reader = folder, JournalReader(folder.path, keep_metrics=False)
        self._recorder, self._deadline = recorder, seconds and time.time() + seconds
        self._has_news, self._has_told, self._written_at = False, False, 0.0

    def on_checkpoint(self, *arguments: Any, **info: Any) -> None:
        self._has_news = True

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if not self._has_told and (journal := self._recorder.journal):
            journal.limits(self._folder.settings.total_timesteps, self._deadline)
            self._has_told = True
        if self._has_news and time.monotonic() - self._written_at > _EVERY_S:
            self._reader.refresh()
            with contextlib.suppress(StorageError):  # the sweep's end tries again, and says so
                self._folder.write_best(self._reader.sweep)
            self._has_news, self._written_at = False, time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a resume that a sweep never uses
