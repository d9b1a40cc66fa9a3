"""A sweep in MLflow: a parent run, and under it one run for each trial."""

import contextlib
import functools
import math
import re
import shlex
import tempfile
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from tune_rl.errors import ConfigError
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.values import redact
from tune_rl.tracking import description
from tune_rl.tracking.description import milliseconds
from tune_rl.tracking.files import write_redacted
from tune_rl.tracking.keys import legal_key
from tune_rl.tracking.mlflow import pages
from tune_rl.tracking.mlflow.model import log_policy
from tune_rl.tracking.settings import SQLITE, MLflowSettings
from tune_rl.tracking.tracker import COUNT_KEY, Files, Held, Row

_SWEEP_ID, _TRIAL_ID, _SEAL = "tune_rl.sweep_id", "tune_rl.trial_id", "tune_rl.seal"
_NOTE = "mlflow.note.content"
_STATUS = {
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
}
_MAX_NAME_LENGTH, _MAX_VALUE_LENGTH = 250, 6000


class MLflowTracker:
    def __init__(self, settings: MLflowSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._uri = settings.uri(folder)
        self._is_local = self._uri.startswith(SQLITE)
        self._is_served = not re.match(r"(sqlite|postgresql|mysql|mssql)\b", self._uri)
        self._tags = {legal_key(key): redact(value) for key, value in settings.tags.items()}
        self._run_ids: dict[str, str] = {}  # by trial id; the parent's is under ""
        self._replayed: set[str] = set()
        self._has_view = False

    @functools.cached_property
    def _client(self) -> MlflowClient:
        return MlflowClient(self._uri)

    def check(self, sweep_name: str) -> None:
        if name := self._settings.experiment_name or sweep_name:
            self._find_experiment(name)
        else:
            self._client.search_experiments(max_results=1)

    def connect(self, sweep: Sweep) -> dict[str, str]:
        self._sweep = sweep
        self._experiment = self._open_experiment(self._settings.experiment_name or sweep.name)
        self._run_ids, seals, token = {}, {}, None
        while True:
            page = self._client.search_runs(
                [self._experiment],
                f"tags.`{_SWEEP_ID}` = '{sweep.id}'",
                max_results=100,
                page_token=token,
            )
            for run in page:
                trial_id = run.data.tags.get(_TRIAL_ID, "")
                self._run_ids[trial_id] = run.info.run_id
                seals[trial_id] = run.data.tags.get(_SEAL, "")
            if not (token := page.token):
                break
        if "" not in self._run_ids:
            self._create_run("", sweep.name, sweep.start_time, {})
        elif sweep.running:
            self._client.update_run(self._run_ids[""], "RUNNING")
        return seals

    def open(self, trial: Trial) -> Held:
        held = Held()
        if run_id := self._run_ids.get(trial.id):
            self._client.update_run(run_id, "RUNNING")
            counts = self._client.get_metric_history(run_id, COUNT_KEY)
            held = max((Held(m.step, int(m.value), m.timestamp) for m in counts), default=held)
        else:
            tags = {_TRIAL_ID: trial.id, "mlflow.parentRunId": self._run_ids[""]}
            self._create_run(trial.id, description.run_name(trial), trial.start_time, tags)
        tags = {"tune_rl.status": "running", _SEAL: ""}
        if run_id:
            tags |= {"tune_rl.stop_reason": "", "tune_rl.best": "false"}
        self._write(trial.id, tags, params=description.dotted(trial.initial_config))
        return held

    def erase(self, trial: Trial) -> bool:
        """MLflow cannot delete points, so the run is replaced. A server may not allow even that."""
        if self._is_served:
            self._replayed.add(trial.id)
            return False
        self._client.delete_run(self._run_ids.pop(trial.id))
        self.open(trial)
        return True

    def log(self, trial: Trial, rows: list[Row]) -> None:
        metrics = [
            Metric(key, float(value), row.time_ms, row.step)
            for row in rows
            for key, value in row.values.items()
        ]
        self._client.log_batch(self._run_ids[trial.id], metrics, synchronous=True)
        if not self._has_view:  # only now is it known which series there are
            view = pages.saved_view(self._sweep, self._run_ids[""], list(rows[-1].values))
            self._has_view = True  # a user may log runs and yet not be allowed to tag experiments
            with contextlib.suppress(MlflowException):
                self._client.set_experiment_tag(self._experiment, *view)

    def attach(self, trial: Trial, files: Files) -> None:
        run_id = self._run_ids[trial.id]
        self._client.log_artifacts(run_id, str(files.folder))
        for name, path in files.checkpoints.items():
            if path.name != name:  # the best is also the final one
                self._client.log_artifacts(run_id, str(path), f"checkpoints/{name}")
        if files.policy:
            uri = log_policy(self._client, self._experiment, run_id, files.policy)
            self._write("", {"tune_rl.model_uri": uri})

    def close(self, trial: Trial, is_best: bool, seal: str) -> None:
        run_id = self._run_ids[trial.id]
        if trial.id in self._replayed:
            self._correct_last_value(trial)
            self._replayed.remove(trial.id)
        end_time = milliseconds(trial.end_time or trial.start_time)
        self._client.set_terminated(run_id, _STATUS[trial.status], end_time)
        tags = {f"tune_rl.{k}": v for k, v in description.outcome(trial, is_best).items()}
        name = description.run_name(trial, is_best)[:_MAX_NAME_LENGTH]
        self._write(trial.id, tags | {"mlflow.runName": name, _SEAL: seal})

    def conclude(self, seal: str) -> None:
        sweep, run_id = self._sweep, self._run_ids[""]
        best, facts = description.winner(sweep), description.conclusion(sweep)
        columns, rows = description.leaderboard(sweep)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            write_redacted(folder / "leaderboard.json", {"columns": columns, "data": rows})
            write_redacted(folder / "versions.json", sweep.versions)
            if config := description.best_config(sweep):
                write_redacted(folder / "best_config.json", config)
            self._client.log_artifacts(run_id, temporary)
        # The step only grows, so that after a resume the table shows the newer value.
        step = sum(trial.results[-1].env_steps for trial in sweep.trials.values() if trial.results)
        time, shown = milliseconds(sweep.last_time), self._client.get_run(run_id).data.metrics
        for key, value in description.headline(sweep).items():
            if shown.get(key) != value:
                self._client.log_metric(run_id, key, value, time, step, synchronous=True)
        self._client.set_terminated(run_id, _STATUS[facts["status"]], time)
        tags = {f"tune_rl.{key}": value for key, value in facts.items()} | {
            _NOTE: pages.note(sweep, best, self._experiment, self._run_ids, _MAX_VALUE_LENGTH),
            "mlflow.loggedArtifacts": [{"path": "leaderboard.json", "type": "table"}],
            "tune_rl.metric": f"{sweep.metric} ({sweep.mode})",
            "tune_rl.best_run_id": self._run_ids[best.id] if best else "",
            _SEAL: seal,
        }
        self._write("", tags)

    def where(self) -> str:
        uri, page = redact(self._uri), pages.view_link(self._experiment, self._sweep)
        if uri.startswith("http"):
            return f"MLflow dashboard: {uri.replace('***@', '').rstrip('/')}/{page}"
        if self._is_served:
            return f"MLflow: run {self._run_ids['']} at {uri}"
        # The link matters: MLflow's own first page is about language models, and shows no runs.
        return (
            f"MLflow dashboard: mlflow ui --backend-store-uri {shlex.quote(uri)}\n"
            f"  then open http://127.0.0.1:5000/{page}"
        )

    def _find_experiment(self, name: str) -> str | None:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            return None
        if experiment.lifecycle_stage != "active":
            raise ConfigError(
                f"experiment {name!r} was deleted, and its name cannot be reused. "
                "Restore it, or set another experiment_name"
            )
        wanted, actual = self._settings.artifact_location, experiment.artifact_location
        if wanted and wanted.rstrip("/") != actual.rstrip("/"):
            raise ConfigError(f"experiment {name!r} already keeps its artifacts in {actual}")
        return str(experiment.experiment_id)

    def _open_experiment(self, name: str) -> str:
        if found := self._find_experiment(name):
            return found
        location = self._settings.artifact_location
        if location is None and not self._is_served:  # MLflow would use the working directory
            database = Path(self._uri.removeprefix(SQLITE).partition("?")[0])
            home = database.parent if self._is_local else self._folder
            location = (home / "mlartifacts").as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # not a language model's
        return str(self._client.create_experiment(name, location, kind))

    def _create_run(self, trial_id: str, name: str, time: float, tags: dict[str, str]) -> None:
        tags = self._tags | tags | {_SWEEP_ID: self._sweep.id}
        run = self._client.create_run(
            self._experiment, milliseconds(time), tags, name[:_MAX_NAME_LENGTH]
        )
        self._run_ids[trial_id] = run.info.run_id

    def _write(
        self, trial_id: str, tags: dict[str, Any], params: dict[str, Any] | None = None
    ) -> None:
        def value(item: Any) -> str:
            return description.text(item)[:_MAX_VALUE_LENGTH]

        self._client.log_batch(
            self._run_ids[trial_id],
            params=[Param(legal_key(key), value(item)) for key, item in (params or {}).items()],
            tags=[RunTag(key, value(item)) for key, item in tags.items()],
            synchronous=True,
        )

    def _correct_last_value(self, trial: Trial) -> None:
        """A run's table shows the value at its highest step, which may be from a first attempt."""
        run_id, key = self._run_ids[trial.id], legal_key(self._sweep.metric)
        history = self._client.get_metric_history(run_id, key)
        shown = max(history, key=lambda metric: (metric.step, metric.timestamp), default=None)
        value = trial.last(self._sweep.metric)
        if shown and shown.value != value and math.isfinite(value):
            time = max(milliseconds(trial.results[-1].time), shown.timestamp + 1)
            self._client.log_metric(run_id, key, value, time, shown.step, synchronous=True)
