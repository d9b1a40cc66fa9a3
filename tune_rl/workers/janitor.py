"""A script that waits for its input to close, and then kills the processes that bear a mark.

The mark is an environment variable, which reaches all descendants of the process that is given it,
also those that start a session of their own or outlive their parent.
"""

import contextlib
import sys
import time

import psutil


def kill_marked(variable: str) -> bool:
    """Returns whether there were any."""
    found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if variable in process.environ():
                process.kill()
                found = True
    return found


if __name__ == "__main__":
    sys.stdin.read()
    for _ in range(50):  # one may have started another meanwhile
        if not kill_marked(sys.argv[1]):
            break
        time.sleep(0.05)
