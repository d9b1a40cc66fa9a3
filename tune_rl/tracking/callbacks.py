"""The Tune callbacks for MLflow and W&B."""

import os
import shlex
import warnings
from pathlib import Path
from typing import Any, ClassVar

import ray
from ray.tune.experiment import Trial

from tune_rl.errors import ConfigError
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.tracking.background import BackgroundFeed, failure_of
from tune_rl.tracking.feed import Feed
from tune_rl.tracking.imports import import_quickly
from tune_rl.tracking.journal_callback import JournalCallback
from tune_rl.tracking.mlflow_tracker import MLflowTracker
from tune_rl.tracking.settings import MLflowSettings, Settings, WandbSettings, remember
from tune_rl.tracking.tracker import Tracker, TrackerWarning
from tune_rl.tracking.tune_run import TuneRun
from tune_rl.tracking.wandb_tracker import WandbTracker

# A run that is left by KeyboardInterrupt, as in a notebook, never ends its callbacks. Its feeds
# must stop when the next run in that folder begins, or both would send.
_feeds: dict[tuple[Path, str], Feed] = {}


class TrackerCallback(JournalCallback):
    """Feeds one tracker from the run's journal, in the background."""

    key: ClassVar[str]  # of its part of a sweep file's `tracking` section

    def __init__(self, settings: Settings, **journal: Any) -> None:
        super().__init__(**journal)
        self.settings = settings
        self._warned = False
        self._background: BackgroundFeed | None = None

    def tracker(self, folder: Path) -> Tracker:
        raise NotImplementedError

    def check(self) -> None:
        """Tries the settings now, rather than when Tune starts. Needs `folder` to be given."""
        folder = self._given["folder"]
        self._prepare(folder, self._given["name"] or "")

    def _prepare(self, folder: Path, name: str) -> None:
        # A sweep that is under way must be able to resume while its tracker is down.
        if (folder / JOURNAL_FILE).exists():
            return
        tracker = self.tracker(folder)
        if not tracker.needs_check(name):
            return
        import_quickly(tracker.modules)
        if failure := failure_of(lambda: tracker.check(name), tracker.patience):
            raise ConfigError(f"{tracker.label} cannot be used: {failure}.")

    def _begin(self, run: TuneRun, folder: Path) -> None:
        remember(folder, self.key, self.settings)
        feed = Feed(folder, self.tracker(folder), self.settings, run.filesystem)
        if left_over := _feeds.get(self._slot(feed)):
            left_over.abandoned.set()
        _feeds[self._slot(feed)] = feed
        # Ray's first serialization imports packages that the feed's thread imports too.
        ray.put(None)
        self._background, self._warned = BackgroundFeed(feed), False

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._background and (trouble := self._background.trouble()):
            self._warn(self._background.feed, f"is failing ({trouble}). The sweep goes on")

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        super().on_experiment_end(trials, **info)
        background, self._background = self._background, None
        if background is None:
            return
        feed = background.feed
        _feeds.pop(self._slot(feed), None)
        failure = background.finish()
        if failure and self._warned:
            print(f"{feed.tracker.label} lacks part of this sweep. {_advice(feed)}")
        elif failure:
            self._warn(feed, f"lacks part of this sweep ({failure})")
        if not failure or feed.gaps:
            print(feed.tracker.where())

    def _warn(self, feed: Feed, problem: str) -> None:
        if self._warned:
            return
        self._warned = True
        message = f"{feed.tracker.label} {problem}. {_advice(feed)}"
        try:
            warnings.warn(message, TrackerWarning, stacklevel=1)
        except TrackerWarning:  # even `-W error` must not let a tracker end the sweep
            print(message)

    def _slot(self, feed: Feed) -> tuple[Path, str]:
        return feed.sweep.folder, feed.tracker.label

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_background": None}


class MLflowCallback(TrackerCallback):
    """Logs each trial as one MLflow run, under a parent run for the sweep.

    With no `tracking_uri` it uses MLFLOW_TRACKING_URI, or else `mlflow.db` in the sweep's folder.
    `checkpoints` says whose best and final checkpoints are uploaded: "all", "winner" or "none".
    `timeout` is how many seconds one call may take before the tracker counts as hanging.
    """

    key = "mlflow"
    settings: MLflowSettings

    def __init__(
        self,
        tracking_uri: str | None = None,
        *,
        experiment_name: str | None = None,
        artifact_location: str | None = None,
        tags: dict[str, str] | None = None,
        checkpoints: str = "all",
        gif: bool = False,
        timeout: float | None = None,
        folder: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        mode: str | None = None,
    ) -> None:
        given = {
            "tracking_uri": tracking_uri,
            "experiment_name": experiment_name,
            "artifact_location": artifact_location,
            "tags": tags,
            "checkpoints": checkpoints,
            "gif": gif,
            "timeout": timeout,
        }
        settings = MLflowSettings.parse(given).with_environment()
        super().__init__(settings, folder=folder, metric=metric, mode=mode)

    def tracker(self, folder: Path) -> Tracker:
        return MLflowTracker(self.settings, folder)


class WandbCallback(TrackerCallback):
    """Logs each trial as one W&B run, in a group with a summary run for the sweep.

    With no API key, or with `offline`, the runs go to `wandb/` in the sweep's folder.
    `checkpoints` and `timeout` are as for `MLflowCallback`.
    """

    key = "wandb"
    settings: WandbSettings

    def __init__(
        self,
        project: str | None = None,
        *,
        entity: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        offline: bool = False,
        checkpoints: str = "all",
        gif: bool = False,
        timeout: float | None = None,
        folder: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        mode: str | None = None,
    ) -> None:
        given = {
            "project": project,
            "entity": entity,
            "group": group,
            "tags": tags,
            "offline": offline,
            "checkpoints": checkpoints,
            "gif": gif,
            "timeout": timeout,
        }
        settings = WandbSettings.parse(given).with_environment()
        super().__init__(settings, folder=folder, metric=metric, mode=mode)

    def tracker(self, folder: Path) -> Tracker:
        return WandbTracker(self.settings, folder)


def _advice(feed: Feed) -> str:
    return f"To complete the record afterwards: tune-rl sync {shlex.quote(str(feed.sweep.folder))}"
