"""What each worker process of a sweep's own Ray does first. It imports little, to start fast."""

import signal
import sys
from typing import Any


def set_up() -> None:
    # Or an environment's subprocess would inherit the block, and ignore `terminate()`.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM, signal.SIGHUP})
    exit_quietly()


def exit_quietly() -> None:
    """Ray ends a worker by raising SystemExit in it, and a finaliser that is hit prints that."""
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _unless_exiting


def _unless_exiting(unraisable: Any) -> None:
    if not issubclass(unraisable.exc_type, SystemExit):
        sys.__unraisablehook__(unraisable)
