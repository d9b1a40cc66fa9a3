"""Runs a feed in a thread, so that a slow, failing or hanging tracker never holds up its owner."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from tune_rl.tracking.feed import Abandoned, Feed
from tune_rl.tracking.tracker import explain

_INTERVAL_S = 2.0
_LONGEST_PAUSE_S = 30.0


class BackgroundFeed:
    """Sends what is new every few seconds, until the journal's driver has stopped."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._failure: str | None = None
        self._wake = threading.Event()
        self._jobs: deque[tuple[Callable[[], Path], Future[Path]]] = deque()
        feed.in_owner_thread = self._leave_to_finish
        # A daemon, since a call that hangs cannot be cancelled and must not keep the process alive.
        self._thread = threading.Thread(target=self._run, name="tune-rl-tracker", daemon=True)
        self._thread.start()

    def trouble(self) -> str | None:
        """What is wrong with the tracker right now, if anything."""
        return self._hang() or self._failure

    def finish(self) -> str | None:
        """Waits for as long as the tracker answers. Returns why the record is not whole, if so."""
        self._wake.set()
        try:
            while self._thread.is_alive():
                if hang := self._hang():
                    return hang
                self._do_jobs()
                self._thread.join(0.02)
        finally:
            self.feed.abandoned.set()
        if self._failure is None and self.feed.gaps:
            trial, cause = next(iter(self.feed.gaps.items()))
            return f"files are missing for {len(self.feed.gaps)} trial(s); for {trial}: {cause}"
        return self._failure

    def _leave_to_finish(self, job: Callable[[], Path]) -> Path:
        answer: Future[Path] = Future()
        self._jobs.append((job, answer))
        return answer.result()

    def _do_jobs(self) -> None:
        while self._jobs:
            job, answer = self._jobs.popleft()
            try:
                answer.set_result(job())
            except Exception as error:
                answer.set_exception(error)

    def _hang(self) -> str | None:
        since, patience = self.feed.busy_since, self.feed.tracker.patience
        if since is not None and time.monotonic() - since > patience:
            return _no_answer(patience)
        return None

    def _run(self) -> None:
        pause = _INTERVAL_S
        self._wake.wait(pause)  # the first send imports, which would slow Tune's launch of trials
        with contextlib.suppress(Abandoned):
            while not self.feed.abandoned.is_set():
                last_try = self._wake.is_set()
                try:
                    self.feed.send()
                except Exception as error:
                    self._failure, pause = explain(error), min(2 * pause, _LONGEST_PAUSE_S)
                else:
                    self._failure, pause = None, _INTERVAL_S
                    last_try |= not self.feed.sweep.running
                if last_try:
                    return
                self._wake.wait(pause)


def failure_of(action: Callable[[], None], patience: float) -> str | None:
    """Runs `action`, and returns why it failed or hung; None if it went well."""
    failures: list[str] = []

    def attempt() -> None:
        try:
            action()
        except Exception as error:
            failures.append(explain(error))

    thread = threading.Thread(target=attempt, name="tune-rl-tracker-check", daemon=True)
    thread.start()
    thread.join(patience)
    return _no_answer(patience) if thread.is_alive() else next(iter(failures), None)


def _no_answer(patience: float) -> str:
    return f"no answer for {patience:g} s"
