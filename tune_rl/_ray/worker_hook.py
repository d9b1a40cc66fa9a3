"""What each worker process of our own Ray does first. It imports little, to start fast."""

import os
import signal
import sys
from typing import Any

HOME_VARIABLE = "USERPROFILE" if sys.platform == "win32" else "HOME"
REAL_HOME_VARIABLE = "TUNE_RL_HOME"  # set while Ray's processes have another
# Windows has no SIGHUP.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def set_up() -> None:
    # Or an environment's subprocess would inherit the block, and ignore `terminate()`.
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if home := os.environ.pop(REAL_HOME_VARIABLE, None):
        os.environ[HOME_VARIABLE] = home
    exit_quietly()


def exit_quietly() -> None:
    """Ray ends a worker by raising SystemExit in it, and a finaliser that is hit prints that."""
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _unless_exiting


def _unless_exiting(unraisable: Any) -> None:
    if not issubclass(unraisable.exc_type, SystemExit):
        sys.__unraisablehook__(unraisable)
