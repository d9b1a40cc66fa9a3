"""The process that follows a journal and feeds one tracker. It alone imports that tracker.

Its supervisor sends tuples: the folder and the settings, perhaps "check", then "follow", and at
last "finish". "gif made" answers a request for a GIF. The follower sends a name and its details.
"""

import contextlib
import os
import pickle
import queue
import threading
from pathlib import Path
from typing import Any

from tune_rl.child_process import connect_to_parent
from tune_rl.tracking.feed import Feed
from tune_rl.tracking.settings import MLflowSettings, Settings, WandbSettings
from tune_rl.tracking.supervisor import kill_with_children
from tune_rl.tracking.tracker import Tracker, TrackerError, Watch, explain

_INTERVAL_S, _LONGEST_PAUSE_S = 2.0, 30.0


def open_tracker(settings: Settings, folder: Path, watch: Watch) -> Tracker:
    """Imports only the one that is needed, since each takes seconds."""
    if isinstance(settings, MLflowSettings):
        from tune_rl.tracking.mlflow.tracker import MLflowTracker

        return MLflowTracker(settings, folder, watch)
    from tune_rl.tracking.wandb.tracker import WandbTracker

    assert isinstance(settings, WandbSettings)
    return WandbTracker(settings, folder, watch)


class Follower(Watch):
    def __init__(self) -> None:
        self._supervisor, self._sending = connect_to_parent(), threading.Lock()
        self._folder, self._settings = self._supervisor.recv()
        self._finishing = threading.Event()
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self) -> None:
        tracker = open_tracker(self._settings, self._folder, self)
        while True:
            match self._messages.get():
                case "check", sweep_name:
                    self._say("checked", self._refusal(tracker, sweep_name))
                case "follow", storage:
                    return self._follow(tracker, pickle.loads(storage))

    def _refusal(self, tracker: Tracker, sweep_name: str) -> str | None:
        self.expect(self._settings.patience)
        try:
            tracker.check(sweep_name)
        except Exception as error:
            return explain(error)
        return None

    def _follow(self, tracker: Tracker, storage: Any) -> None:
        feed = Feed(self._folder, tracker, self._settings, self, storage, self._make_gif)
        pause, is_last = 0.0, False
        while not is_last:
            is_last = self._finishing.wait(pause)
            try:
                feed.send()
                failure, pause = None, _INTERVAL_S
            except Exception as error:
                failure, pause = explain(error), min(_INTERVAL_S + 2 * pause, _LONGEST_PAUSE_S)
            self._say("sent", failure or feed.gap())
        self._say("finished", failure or feed.gap(), None if failure else tracker.where())

    def expect(self, seconds: float | None) -> None:
        self._say("expect", seconds)

    def notify(self, text: str) -> None:
        self._say("notice", text)

    def _make_gif(self, checkpoint: Path, gif: Path) -> None:
        """Only the driver knows the environments and models that its script has registered."""
        self._say("make gif", str(checkpoint), str(gif))
        _, failure = self._messages.get()
        if failure:
            raise TrackerError(failure)

    def _say(self, *message: Any) -> None:
        with contextlib.suppress(ConnectionError), self._sending:  # `_listen` then ends the process
            self._supervisor.send(message)

    def _listen(self) -> None:
        try:
            while True:
                message = self._supervisor.recv()
                if message == ("finish",):
                    self._finishing.set()
                else:
                    self._messages.put(message)
        finally:  # the driver is gone, and its resume may send soon
            kill_with_children(os.getpid())


if __name__ == "__main__":
    Follower().run()
    threading.Event().wait()  # to be killed, which spares a second of unloading modules
