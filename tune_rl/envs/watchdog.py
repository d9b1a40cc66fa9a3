"""Times out an environment that hangs in this process, where no driver can replace it.

Whoever calls an environment leaves a token in `CALL`, and a thread looks at it now and then. So
a step reads no clock, and time spent on learning or compiling never counts.
"""

import contextlib
import faulthandler
import signal
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

_BUILDING_S = 120.0  # an environment may take this long to be built, however short the timeout is
_GRACE_S = 30.0  # for an interrupt to get through
_STDERR = 2


class HangError(RuntimeError):
    """An environment did not return in time."""


class _Interrupt(BaseException):
    """No `Exception`, which an environment that waits in a loop of retries would swallow."""


@dataclass(slots=True)
class _Call:
    token: object = None  # a new object for each call, and `None` between calls
    is_building: bool = False
    is_watched: bool = False


CALL = _Call()


@contextlib.contextmanager
def calling_env(is_building: bool = False) -> Iterator[None]:
    """For all but the steps, which set the token themselves."""
    CALL.token, CALL.is_building = object(), is_building
    try:
        yield
    finally:
        CALL.token, CALL.is_building = None, False


@contextlib.contextmanager
def watchdog(timeout: float, may_exit: bool = False) -> Iterator[None]:
    """Raise `HangError` in a call that takes over `timeout` seconds. Only the main thread can.

    Python cannot interrupt C code that never returns. Then the stack is printed and, with
    `may_exit`, the process ends. That timer goes by the clock, so a long SIGSTOP sets it off too.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if CALL.is_watched or not is_main or not hasattr(signal, "pthread_kill"):
        yield
        return
    watcher = _Watcher(timeout, may_exit)
    CALL.token, CALL.is_watched = None, True
    previous = signal.signal(signal.SIGUSR2, watcher.interrupt)
    watcher.start()
    try:
        yield
    except _Interrupt as where:
        raise HangError(
            f"env: gave no answer for worker_timeout_s ({timeout:g} s). If it is only slow, raise "
            f"that. It hung at\n{where}"
        ).with_traceback(where.__traceback__) from None
    finally:
        CALL.token, CALL.is_watched = None, False
        watcher.done.set()
        watcher.join()
        signal.signal(signal.SIGUSR2, previous or signal.SIG_DFL)


class _Watcher(threading.Thread):
    def __init__(self, timeout: float, may_exit: bool) -> None:
        super().__init__(name="watchdog", daemon=True)
        self.done = threading.Event()
        self._timeout, self._may_exit = timeout, may_exit
        self._thread_id, self._overdue = threading.get_ident(), object()

    def interrupt(self, signal_number: int, frame: FrameType | None) -> None:
        if CALL.token is self._overdue:
            raise _Interrupt("".join(traceback.format_stack(frame, limit=1)).rstrip())

    def run(self) -> None:
        tick = min(self._timeout / 4, 5.0)
        seen: object = None
        waited = 0.0  # in ticks that ran, so that a suspension does not count
        self._exit_after(self._timeout + _GRACE_S)
        while not self.done.wait(tick):
            token = CALL.token
            waited = waited + tick if token is seen and token is not None else 0.0
            seen = token
            patience = max(self._timeout, _BUILDING_S) if CALL.is_building else self._timeout
            if waited < patience:
                self._exit_after(patience + _GRACE_S)  # C code may never let this thread run again
                continue
            if self._overdue is not token:
                self._overdue = token
                self._exit_after(_GRACE_S)
            elif not self._may_exit and 0 <= waited - patience - _GRACE_S < tick:
                faulthandler.dump_traceback(_STDERR)
            signal.pthread_kill(self._thread_id, signal.SIGUSR2)
        if self._may_exit:
            faulthandler.cancel_dump_traceback_later()

    def _exit_after(self, seconds: float) -> None:
        if self._may_exit:
            faulthandler.dump_traceback_later(min(seconds, 1e8), exit=True, file=_STDERR)
