"""The driver's side of a follower process: starts it, hears from it, and kills it if it hangs."""

import contextlib
import math
import os
import pickle
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from tune_rl import child_process
from tune_rl.tracking.settings import Settings
from tune_rl.tracking.tracker import explain

_FOLLOWER = "tune_rl.tracking.follower"
_SILENCE_S = 600.0  # allowed between calls, for imports and for reading a long journal
_RESTART_S = 30.0
_DEFAULTS = {
    # The feed tries again later. MLflow's own retries would wait minutes for a dead server.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "WANDB_SILENT": "true",
}


class Supervisor:
    """Starts the follower at once."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.failure: str | None = None  # what is wrong with the tracker right now
        self.where: str | None = None  # how to see the record, once all results are in it
        self.is_following = self.is_finishing = False
        self._storage = b""
        self._is_checking = self._alive = False
        self._start()

    def try_settings(self, sweep_name: str) -> str | None:
        """Waits for the follower to try them. Returns why they cannot work, if so."""
        self._is_checking = True
        self._tell("check", sweep_name)
        while self._is_checking:
            self.poll(0.1)
        return self.failure

    def follow(self, storage: Any = None, dumps: Callable[[Any], bytes] = pickle.dumps) -> None:
        """The journal is there. `storage` is Tune's filesystem or its URI, if that is not local."""
        # Unpickling it imports modules, which only the follower's main thread may do.
        self.is_following, self._storage = True, dumps(storage)
        self._heard = time.monotonic()
        self._tell("follow", self._storage)

    def poll(self, wait: float = 0.0) -> None:
        """Takes in the follower's messages. One that died or hung is replaced after a while."""
        while self._alive and (message := self._receive(wait)):
            self._hear(*message)
            wait = 0.0
        if time.monotonic() - self._heard < self._patience:
            return
        if self._alive:
            self._hear("lost", f"no answer for {self._patience:g} s")
        elif not self.is_finishing:
            self._start()

    def ask_to_finish(self) -> None:
        """The journal is closed. The follower is to make one more attempt."""
        if not self._alive:
            self._start()
        self.is_finishing = True
        self._tell("finish")

    def await_finish(self) -> None:
        """Waits for as long as the tracker answers."""
        try:
            while self._alive:
                self.poll(0.1)
        finally:
            self.stop()

    def stop(self) -> None:
        if self._alive:
            self._alive = False
            kill_with_children(self._process.pid)
            self._process.wait()
            self._connection.close()
            self._scratch.cleanup()

    def _start(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="tune-rl-", ignore_cleanup_errors=True)
        environment = _DEFAULTS | dict(os.environ) | {"TMPDIR": self._scratch.name}
        # An offline run's table stays with the sweep. W&B would leave it in the user's home.
        environment.setdefault("WANDB_DATA_DIR", str(self.folder / "wandb"))
        # It limits each wait on the socket, and so tells a stalled upload from a slow one.
        silence = str(math.ceil(self.settings.patience))
        environment.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", silence)
        environment.pop("WANDB_SERVICE", None)  # which belongs to the user's own runs
        # MLflow prints links, with any password.
        started = child_process.start(_FOLLOWER, environment, stdout=subprocess.DEVNULL)
        self._process, self._connection = started
        self._alive, self._heard, self._patience = True, time.monotonic(), _SILENCE_S
        self._tell(self.folder, self.settings)  # not in arguments, since a URI may hold a password
        if self.is_following:
            self._tell("follow", self._storage)

    def _receive(self, wait: float) -> tuple[Any, ...]:
        """Empty if no message comes in that time."""
        try:
            return tuple(self._connection.recv()) if self._connection.poll(wait) else ()
        except (EOFError, OSError):
            return "lost", "its process ended"

    def _hear(self, name: str, *details: Any) -> None:
        if name != "notice":
            self._patience = _SILENCE_S
        match name:
            case "expect":
                self._patience = details[0] or _SILENCE_S
            case "notice":
                print(*details)
            case "make gif":
                self._tell("gif made", _make_gif(*details))
            case "checked":
                self._is_checking, self.failure = False, details[0]
            case "sent":
                self.failure = details[0]
            case "finished":
                self.failure, self.where = details
                self.stop()
            case "lost":
                self.failure, self._patience = details[0], _RESTART_S
                self._is_checking = False
                self.stop()
        self._heard = time.monotonic()

    def _tell(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # `_receive` reports that it has ended
            self._connection.send(message)


def kill_with_children(pid: int) -> None:
    """W&B's service is a child, in a session of its own."""
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _make_gif(checkpoint: str, gif: str) -> str | None:
    """Records one greedy episode. Returns why it could not, if so."""
    from tune_rl.checkpoint.playing import write_gif

    try:
        write_gif(Path(checkpoint), Path(gif))
    except Exception as error:
        return explain(error)
    return None
