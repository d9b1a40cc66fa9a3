"""The Tune callbacks for MLflow and W&B."""

import contextlib
import os
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.experiment import Trial

from tune_rl.errors import ConfigError
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.tracking.journal_callback import JournalCallback
from tune_rl.tracking.journal_settings import JournalSettings
from tune_rl.tracking.settings import (
    MLflowSettings,
    Settings,
    WandbSettings,
    parse_section,
    read_section,
    remember,
    remembered,
)
from tune_rl.tracking.supervisor import Supervisor
from tune_rl.tracking.tracker import TrackerWarning

# A run that is left by KeyboardInterrupt, as in a notebook, never ends its callbacks. Its followers
# must stop when the next run in that folder begins, or both would send.
_supervisors: dict[tuple[Path, str], Supervisor] = {}


class TrackerCallback(JournalCallback):
    """Has a process of its own, the follower, feed one tracker from the run's journal."""

    def __init__(self, settings: Settings, **journal: Any) -> None:
        super().__init__(**journal)
        self.settings = settings.with_environment()
        self._warned = False
        self._supervisor: Supervisor | None = None

    def check(self) -> None:
        """Tries the settings now, rather than when Tune starts. Needs `folder` to be given.

        The follower that has tried them then waits for the run, or for `close`.
        """
        self._check(self._given["folder"], self._given["name"] or "")

    def close(self) -> None:
        """Stops the follower, if the run has not."""
        if self._supervisor:
            self._supervisor.stop()
        self._supervisor = None

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        super().on_step_end(iteration, trials, **info)
        supervisor = self._supervisor
        if supervisor and supervisor.is_following:
            supervisor.poll()
            if supervisor.failure and not self._warned:
                self._warn(supervisor, f"is failing ({supervisor.failure}). The sweep goes on")

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        super().on_experiment_end(trials, **info)
        supervisor = self._supervisor
        if supervisor and supervisor.is_finishing:
            supervisor.await_finish()
            if supervisor.failure:
                self._warn(supervisor, f"lacks part of this sweep ({supervisor.failure})")
            if supervisor.where:
                print(supervisor.where)
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_supervisor": None}

    def _before_opening(self, settings: JournalSettings) -> None:
        if self._supervisor and self._supervisor.is_following:  # a run that never ended
            self.close()
        if not self._supervisor:
            self._check(settings.folder, settings.name)

    def _after_opening(self, settings: JournalSettings) -> None:
        remember(settings.folder, self.settings)
        if left_over := _supervisors.get((settings.folder, self.settings.key)):
            left_over.stop()
        supervisor = self._supervisor or Supervisor(settings.folder, self.settings)
        supervisor.follow(settings.storage, cloudpickle.dumps)  # a user's own filesystem too
        self._supervisor, self._warned = supervisor, False
        _supervisors[settings.folder, self.settings.key] = supervisor

    def _after_closing(self) -> None:
        if self._supervisor:
            self._supervisor.ask_to_finish()

    def _check(self, folder: Path, sweep_name: str) -> None:
        # A sweep that is under way must be able to resume while its tracker is down.
        if not self.settings.needs_check() or (folder / JOURNAL_FILE).exists():
            return
        self._supervisor = Supervisor(folder, self.settings)
        if refusal := self._supervisor.try_settings(sweep_name):
            self.close()
            raise ConfigError(f"{self.settings.label(folder)} cannot be used: {refusal}.")

    def _warn(self, supervisor: Supervisor, problem: str) -> None:
        """Warns once, and after that prints."""
        folder = supervisor.folder
        message = (
            f"{self.settings.label(folder)} {problem}. "
            f"To complete the record afterwards: tune-rl sync {shlex.quote(str(folder))}"
        )
        warned, self._warned = self._warned, True
        if not warned:
            with contextlib.suppress(TrackerWarning):  # not even `-W error` lets it end the sweep
                return warnings.warn(message, TrackerWarning, stacklevel=1)
        return print(message)


class MLflowCallback(TrackerCallback):
    """Logs each trial as one MLflow run, under a parent run for the sweep.

    Args:
        tracking_uri: The store or server. Default: `MLFLOW_TRACKING_URI`, or else `mlflow.db` in
            the sweep's folder.
        experiment_name: Default: `MLFLOW_EXPERIMENT_NAME`, or else the sweep's name. On Databricks,
            give a path in the workspace.
        artifact_location: For a new experiment. Default: `mlartifacts/` beside a SQLite store.
        tags: For every run.
        checkpoints: Whose best and final checkpoints are uploaded: `all`, `winner` or `none`.
        gif: Whether to add a GIF of the best policy.
        timeout: Seconds of silence after which the tracker counts as hanging. Default: 30 for a
            server, 120 for SQLite. An upload gets ten times that, and a second more for each 10 kB.
        folder: A local folder for the journal. Default: that of Tune's experiment.
        metric: What ranks the trials. Default: Tune's, or else `score`.
        mode: `max` or `min`. `tune.run` hides its own from callbacks.

    Raises:
        ConfigError: A setting is invalid.
    """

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
        super().__init__(MLflowSettings.parse(given), folder=folder, metric=metric, mode=mode)


class WandbCallback(TrackerCallback):
    """Logs each trial as one W&B run, in a group with a summary run for the sweep.

    Args:
        project: Default: W&B's variable, or else `tune-rl`.
        entity: Default: W&B's variable, or else your own.
        group: Default: W&B's variable, or else the sweep's name.
        tags: For every run.
        offline: Whether to log into `wandb/` in the sweep's folder. With no API key it always does,
            and never prompts.
        checkpoints: Whose best and final checkpoints are uploaded: `all`, `winner` or `none`.
        gif: Whether to add a GIF of the best policy.
        timeout: As for `MLflowCallback`. Default: 60.
        folder: A local folder for the journal. Default: that of Tune's experiment.
        metric: What ranks the trials. Default: Tune's, or else `score`.
        mode: `max` or `min`. `tune.run` hides its own from callbacks.

    Raises:
        ConfigError: A setting is invalid.
    """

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
        super().__init__(WandbSettings.parse(given), folder=folder, metric=metric, mode=mode)


def callbacks_for(
    section: Mapping[str, Any] | None, folder: str | os.PathLike[str]
) -> list[TrackerCallback]:
    """The trackers of a sweep file's `tracking` section, checked but not contacted.

    MLflow is on unless the section turns it off. None means those that the sweep used before.
    """
    default: dict[str, Any] = {"mlflow": {}}
    given = remembered(Path(folder)) if section is None else default | read_section(section)
    classes = {"mlflow": MLflowCallback, "wandb": WandbCallback}
    return [classes[one.key](**one.model_dump(), folder=folder) for one in parse_section(given)]
