"""Finishes online runs in the background, and seals only those that the server confirms.

`finish()` returns as usual after a refusal. A refused artifact shows only in its `wait()`, and
refused history only in that the rest of the run's stream never arrives.
"""

import shutil
import time
import uuid
from collections.abc import Callable, Collection
from concurrent import futures
from pathlib import Path
from typing import Any

import wandb

from tune_rl.tracking.settings import WandbSettings
from tune_rl.tracking.tracker import TrackerError, explain

_AT_ONCE = 16
_RECEIPT_KEY = "upload_id"
_LOOK_EVERY_S = 1.0


def kept_folder(run: Any) -> Path:
    """W&B reads an artifact's files after the call, or offline much later, so they stay here."""
    return Path(run.dir).parent / "artifacts"


class Uploads:
    def __init__(self, settings: WandbSettings, ping: Callable[[], None]) -> None:
        self.seals: dict[str, str] = {}  # by trial id, of the runs that are on their way
        self._settings, self._ping = settings, ping
        self._pool = futures.ThreadPoolExecutor(_AT_ONCE)
        self._jobs: dict[str, futures.Future[None]] = {}

    def start(
        self,
        trial_id: str,
        run: Any,
        artifacts: list[Any],
        exit_code: int,
        seal: str,
        store_seal: Callable[[], None],
    ) -> None:
        def upload() -> None:
            self._finish(run, artifacts, exit_code)
            store_seal()

        self.seals[trial_id], self._jobs[trial_id] = seal, self._pool.submit(upload)

    def make_room(self, trial_id: str) -> None:
        """Before a run is opened. Its own earlier upload must have ended, and no longer counts."""
        if trial_id in self._jobs:
            self._wait([self._jobs[trial_id]], leaving=0)
            del self._jobs[trial_id], self.seals[trial_id]
        self._wait(self._jobs.values(), leaving=_AT_ONCE - 1)

    def settle(self, wait: bool) -> dict[str, str]:
        """Forgets the uploads that have ended, and says why those failed that did."""
        if wait:
            self._wait(self._jobs.values(), leaving=0)
        failures = {}
        for trial_id in [key for key, job in self._jobs.items() if job.done()]:
            del self.seals[trial_id]
            if error := self._jobs.pop(trial_id).exception():
                failures[trial_id] = explain(error)
        return failures

    def _wait(self, jobs: Collection[futures.Future[None]], leaving: int) -> None:
        """For as long as the server answers, since W&B does not tell how far an upload has got."""
        while len(busy := [job for job in jobs if not job.done()]) > leaving:
            futures.wait(busy, self._settings.patience / 4, futures.FIRST_COMPLETED)
            self._ping()  # which also tells the supervisor that nothing hangs

    def _finish(self, run: Any, artifacts: list[Any], exit_code: int) -> None:
        path, receipt, kept = run.path, uuid.uuid4().hex, kept_folder(run)
        try:
            size = sum(file.stat().st_size for file in kept.rglob("*"))
            for artifact in artifacts:
                artifact.wait(self._settings.transfer_time(size))
        finally:
            run.summary[_RECEIPT_KEY] = receipt  # the last thing in the run's stream
            run.finish(exit_code=exit_code)
            shutil.rmtree(kept, ignore_errors=True)
        deadline = time.monotonic() + self._settings.patience
        while not _has_arrived(path, receipt):
            if time.monotonic() > deadline:
                raise TrackerError("the server has not taken the run's history")
            time.sleep(_LOOK_EVERY_S)


def _has_arrived(path: str, receipt: str) -> bool:
    held = wandb.Api().run(path)  # a new `Api`, since each remembers the runs that it has read
    return bool(held.state != "running" and held.summary_metrics.get(_RECEIPT_KEY) == receipt)
