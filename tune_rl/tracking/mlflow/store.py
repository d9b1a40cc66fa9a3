"""The way to an MLflow store or server: its requests, its uploads and the sweep's experiment."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType

from tune_rl.errors import ConfigError
from tune_rl.tracking.settings import MLflowSettings, sqlite_path
from tune_rl.tracking.tracker import Watch

SWEEP_ID = "tune_rl.sweep_id"
_ARTIFACTS = "mlartifacts"


class Store:
    def __init__(self, settings: MLflowSettings, folder: Path, watch: Watch) -> None:
        self.uri = settings.uri(folder)
        self.is_served = not re.match(r"(sqlite|postgresql|mysql|mssql)\b", self.uri)
        self._settings = settings
        self._folder = folder
        self._watch = watch
        self._database = sqlite_path(self.uri)
        self._artifacts = (self._database.parent if self._database else folder) / _ARTIFACTS

    @property
    def client(self) -> MlflowClient:
        """Fetch it for each request: the wait for an answer is timed from here."""
        self._watch.expect(self._settings.patience)
        return self._client

    @functools.cached_property
    def _client(self) -> MlflowClient:
        return MlflowClient(self.uri)

    def upload(self, log: Callable[..., None], owner: str, folder: Path, under: str = "") -> None:
        """Gives each file to `log`, a method of the client, with time for its size."""
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                parts = PurePosixPath(under, *path.parent.relative_to(folder).parts).parts
                self._watch.expect(self._settings.transfer_time(path.stat().st_size))
                log(owner, str(path), "/".join(parts) or None)

    def runs(
        self, experiment: str, sweep_id: str, view: int = ViewType.ACTIVE_ONLY
    ) -> Iterator[Any]:
        wanted, token = f"tags.`{SWEEP_ID}` = '{sweep_id}'", None
        while True:
            page = self.client.search_runs([experiment], wanted, view, 100, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def find_experiment(self, name: str, sweep_id: str = "") -> str | None:
        """None if there is none to log to. Given a `sweep_id`, it sets a moved one aside."""
        experiment = self.client.get_experiment_by_name(name)
        if experiment is None:
            return None
        if experiment.lifecycle_stage != "active":
            raise ConfigError(
                f"experiment {name!r} was deleted, and its name cannot be reused. "
                "Restore it, or set another experiment_name"
            )
        if sweep_id and self._has_moved(experiment, sweep_id):
            self._set_aside(experiment, sweep_id)
            return None
        wanted, actual = self._settings.artifact_location, experiment.artifact_location
        if wanted and wanted.rstrip("/") != actual.rstrip("/"):
            raise ConfigError(f"experiment {name!r} already keeps its artifacts in {actual}")
        return str(experiment.experiment_id)

    def open_experiment(self, name: str, sweep_id: str) -> str:
        if found := self.find_experiment(name, sweep_id):
            return found
        # In a database and with no location, MLflow would use the working directory.
        default = None if self.is_served else self._artifacts.as_uri()
        location = self._settings.artifact_location or default
        kind = {"mlflow.experimentKind": "custom_model_development"}  # not a language model's
        return str(self.client.create_experiment(name, location, kind))

    def _has_moved(self, experiment: Any, sweep_id: str) -> bool:
        """Whether the experiment points to where its artifacts lay before a move or a copy."""
        given, actual = self._settings.artifact_location, experiment.artifact_location.rstrip("/")
        wanted = given or self._artifacts.as_uri()
        if self.is_served or actual == wanted.rstrip("/") or not actual.startswith("file:"):
            return False
        if self._database and self._database.is_relative_to(self._folder):
            is_inside = wanted.startswith(f"{self._folder.as_uri()}/")
            return is_inside and PurePosixPath(actual).name == PurePosixPath(wanted).name
        # A store elsewhere may hold an experiment that someone has placed on purpose.
        runs = self.runs(experiment.experiment_id, sweep_id, ViewType.ALL)
        return not given and any((self._artifacts / run.info.run_id).is_dir() for run in runs)

    def _set_aside(self, experiment: Any, sweep_id: str) -> None:
        """MLflow cannot change where artifacts lie, so the sweep needs a new experiment."""
        old = experiment.experiment_id
        for run in list(self.runs(old, sweep_id)):
            self.client.delete_run(run.info.run_id)
        self.client.rename_experiment(old, f"{experiment.name[:450]} (before move {old})")
        if not self.client.search_runs([old], max_results=1):
            self.client.delete_experiment(old)
