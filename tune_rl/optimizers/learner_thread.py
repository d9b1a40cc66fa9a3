"""A thread that learns from a bounded queue, and hands its errors to the thread that feeds it."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any


class LearnerThread:
    def __init__(self, learn: Callable[..., object], queue_size: int) -> None:
        self._learn, self._queue_size = learn, queue_size
        self._queue: deque[tuple[Any, ...]] = deque()
        self._changed = threading.Condition()
        self._busy = self._paused = self._stopping = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="tune_rl-learner", daemon=True)
        self.inserts = self.discards = self.updates = 0

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stopping or (self._queue and not self._paused))
                if self._stopping or self._error:
                    return
                arguments, self._busy = self._queue.popleft(), True
                self._changed.notify_all()
            try:
                self._learn(*arguments)
                self.updates += 1
            except BaseException as error:
                self._error = error

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        """Call with the lock held."""
        self._changed.wait_for(lambda: self._error or condition())
        self.raise_if_failed()

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def put(self, *arguments: Any, discard: bool = False) -> bool:
        """Queue a call of `learn`. If the queue is full, wait, or if asked drop and count it."""
        with self._changed:
            self.raise_if_failed()
            if discard and len(self._queue) >= self._queue_size:
                self.discards += 1
                return False
            self._wait_for(lambda: len(self._queue) < self._queue_size)
            self._queue.append(arguments)
            self.inserts += 1
            self._changed.notify_all()
            return True

    def wait_until_idle(self) -> None:
        with self._changed:
            self._wait_for(lambda: not self._queue and not self._busy)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the learner between two updates, so that its weights can be read whole."""
        with self._changed:
            self._paused = True
            try:
                self._wait_for(lambda: not self._busy)
                yield
            finally:
                self._paused = False
                self._changed.notify_all()

    def stats(self) -> dict[str, int]:
        return {"size": len(self._queue), "inserts": self.inserts, "discards": self.discards}

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join()
