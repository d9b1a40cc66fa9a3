"""Runs one of this package's modules in a process of its own, with a connection to it.

`multiprocessing.Process` would import the user's script again, or fork Ray's threads.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing import connection
from typing import Any


def start(module: str, environment: Mapping[str, str], **options: Any) -> tuple[Any, Any]:
    """The process, and this end of the connection. `options` are those of `Popen`."""
    ours, theirs = connection.Pipe()
    with theirs:
        if sys.platform == "win32":
            os.set_handle_inheritable(theirs.fileno(), True)
            options["close_fds"] = False
        else:
            options["pass_fds"] = [theirs.fileno()]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            env={**environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends it in order
            **options,
        )
    return process, ours


def connect_to_parent() -> Any:
    """In the child. Its own children do not get the connection, or they would hide its crash."""
    handle = int(sys.argv.pop())
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        return connection.PipeConnection(handle)
    os.set_inheritable(handle, False)
    parent = connection.Connection(handle)
    os.register_at_fork(after_in_child=parent.close)
    return parent
