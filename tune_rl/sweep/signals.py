"""Makes SIGTERM and SIGHUP do what Ctrl-C does."""

import os
import signal
import threading
from types import FrameType
from typing import Any, Self

from tune_rl._ray.worker_hook import STOP_SIGNALS


class StopSignals:
    """Acts within `with`, and on the main thread only, where Python handles signals."""

    def __init__(self) -> None:
        self.received = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
            # `nohup` has SIGHUP ignored. None stands for a handler that Python cannot put back.
            self._before = {
                n: old for n, old in handlers.items() if old not in (signal.SIG_IGN, None)
            }
        self.install()
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def install(self) -> None:
        """Needed again after `ray.init`, which takes SIGTERM for itself."""
        for number in self._before:
            signal.signal(number, self._stop)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        for stream in (1, 2):
            try:
                os.write(stream, b"")
            except OSError:  # the terminal has closed, and each message would raise
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        if self.received:  # they often come twice, and a second Ctrl-C would skip the closing
            return
        self.received = True
        on_ctrl_c = signal.getsignal(signal.SIGINT)  # Tune's, while it runs
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)
