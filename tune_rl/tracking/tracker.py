"""What the feed asks of MLflow and of W&B."""

import socket
from pathlib import Path
from typing import NamedTuple, Protocol

from tune_rl.records.history import Sweep, Trial
from tune_rl.records.values import redact

# Series in every trial's run: the x axis, and how many results the run holds.
STEP_KEY = "env_steps"
COUNT_KEY = "results_logged"


class TrackerError(RuntimeError):
    """A tracker did not take the whole record of a sweep."""


class TrackerWarning(UserWarning):
    """A tracker is failing. The sweep goes on, and `sync` can complete the record."""


class Row(NamedTuple):
    step: int
    time_ms: int
    values: dict[str, float]


class Held(NamedTuple):
    """The last result that a trial's run holds."""

    step: int = 0
    number: int = 0  # its place among the trial's results, from 1
    time_ms: int = 0


class Files(NamedTuple):
    """What goes with a trial that has ended. It is all in `folder`, which is temporary."""

    folder: Path
    checkpoints: dict[str, Path]  # by "best" and "final", which may be one folder
    policy: Path | None  # the checkpoint to serve, if this is the best trial
    gif: Path | None


class Watch:
    """Whoever waits for the feed. A follower passes it on to its supervisor."""

    def expect(self, seconds: float | None) -> None:
        """The next call of this is due within `seconds`, or else the tracker hangs."""

    def notify(self, text: str) -> None:
        print(text)


class Tracker(Protocol):
    """One destination. Any call may fail or hang; the feed then begins again with `connect`.

    A seal is a digest of all that was sent for an ended trial, or for the sweep under the key "".
    It is stored last, so whatever lacks the right one is sent again.
    """

    def check(self, sweep_name: str) -> None:
        """Raises if the settings cannot work."""

    def ping(self) -> None:
        """Raises if the tracker as a whole is down."""

    def connect(self, sweep: Sweep) -> dict[str, str]:
        """Finds or makes the sweep's place, and returns each run's seal, or "", by trial id."""

    def open(self, trial: Trial) -> Held:
        """Finds or makes the trial's run, and shows it as running."""

    def erase(self, trial: Trial) -> bool:
        """Leaves the trial with a run that has no series. False if this destination cannot."""

    def log(self, trial: Trial, rows: list[Row]) -> None: ...

    def attach(self, trial: Trial, files: Files) -> None: ...

    def close(self, trial: Trial, is_best: bool, seal: str) -> None: ...

    def show_leader(self, text: str, score: float) -> None:
        """Of a search for the best policy, while it runs."""

    def conclude(self, seal: str) -> None:
        """Records the outcome of the sweep as a whole."""

    def settle(self, wait: bool) -> dict[str, str]:
        """Uploads may go on after `close` and `conclude`. Says why those failed that did."""

    def where(self) -> str:
        """A line that tells the user how to see the record."""


def explain(error: BaseException) -> str:
    """An error in one line, without secrets."""
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, ConnectionRefusedError | socket.gaierror):
            return "the server cannot be reached"
    text = " ".join(redact(str(error)).split())[:400]
    return text.rstrip(".") or type(error).__name__
