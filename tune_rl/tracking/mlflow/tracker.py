"""A sweep in MLflow: a parent run, and under it one run for each trial."""

import contextlib
import math
import shlex
import tempfile
import time
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from tune_rl.records.comparison import comparison
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.values import redact
from tune_rl.tracking import description
from tune_rl.tracking.description import milliseconds
from tune_rl.tracking.files import write_pictures, write_redacted, write_sweep_documents
from tune_rl.tracking.keys import legal_key
from tune_rl.tracking.mlflow import pages
from tune_rl.tracking.mlflow.model import log_policy, newest_model
from tune_rl.tracking.mlflow.store import SWEEP_ID, Store
from tune_rl.tracking.settings import MLflowSettings
from tune_rl.tracking.tracker import COUNT_KEY, Files, Held, Row, Watch

_TRIAL_ID, _SEAL, _PARENT = "tune_rl.trial_id", "tune_rl.seal", "mlflow.parentRunId"
_NOTE = "mlflow.note.content"
_STATUS = {
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "paused": "FINISHED",
    "failed": "FAILED",
    "interrupted": "KILLED",
}
_MAX_NAME_LENGTH = 250
_MAX_PARAM_LENGTH, _MAX_TAG_LENGTH = 6000, 5000  # MLflow 3 would take longer tags
_METRICS_PER_REQUEST = 1000


class MLflowTracker:
    def __init__(self, settings: MLflowSettings, folder: Path, watch: Watch) -> None:
        self._settings = settings
        self._store = Store(settings, folder, watch)
        self._watch = watch
        self._tags = {legal_key(key): redact(value, key) for key, value in settings.tags.items()}
        self._run_ids: dict[str, str] = {}  # by trial id; the parent's is under ""
        self._replayed: set[str] = set()
        self._leader_score = math.nan
        self._series: dict[str, None] = {}  # that the saved view was made from

    def check(self, sweep_name: str) -> None:
        if name := self._settings.experiment_name or sweep_name:
            self._store.find_experiment(name)
        else:
            self.ping()

    def ping(self) -> None:
        self._store.client.search_experiments(max_results=1)

    def connect(self, sweep: Sweep) -> dict[str, str]:
        self._sweep = sweep
        name = self._settings.experiment_name or sweep.name
        self._experiment = self._store.open_experiment(name, sweep.id)
        found = self._store.runs(self._experiment, sweep.id)
        runs = {run.data.tags.get(_TRIAL_ID, ""): run for run in found}
        self._run_ids = {trial_id: run.info.run_id for trial_id, run in runs.items()}
        if "" not in runs:
            self._create_run("", sweep.name, sweep.start_time, {})
            self._series = {}
        elif sweep.running:
            self._store.client.update_run(self._run_ids[""], "RUNNING")
        for trial_id, run in runs.items():
            if trial_id and run.data.tags.get(_PARENT) != self._run_ids[""]:  # it was deleted
                self._save_view(sorted(run.data.metrics, key=lambda key: (len(key), key)))
                self._write(trial_id, {_PARENT: self._run_ids[""]})
        return {trial_id: run.data.tags.get(_SEAL, "") for trial_id, run in runs.items()}

    def open(self, trial: Trial) -> Held:
        held = Held()
        if run_id := self._run_ids.get(trial.id):
            self._store.client.update_run(run_id, "RUNNING")
            counts = self._store.client.get_metric_history(run_id, COUNT_KEY)
            held = max((Held(m.step, int(m.value), m.timestamp) for m in counts), default=held)
        else:
            tags = {_TRIAL_ID: trial.id, _PARENT: self._run_ids[""]}
            for key, value in description.place(trial).items():
                tags[f"tune_rl.{key}"] = redact(str(value))[:_MAX_TAG_LENGTH]
            self._create_run(trial.id, description.run_name(trial), trial.start_time, tags)
        tags = {"tune_rl.status": "running", _SEAL: ""}
        if run_id:
            tags |= {"tune_rl.stop_reason": "", "tune_rl.best": "false"}
        self._write(trial.id, tags, params=description.dotted(trial.initial_config))
        return held

    def erase(self, trial: Trial) -> bool:
        """MLflow cannot delete points, so the run is replaced. A server may not allow even that."""
        if self._store.is_served:
            self._replayed.add(trial.id)
            return False
        self._store.client.delete_run(self._run_ids.pop(trial.id))
        self.open(trial)
        return True

    def log(self, trial: Trial, rows: list[Row]) -> None:
        metrics = [
            Metric(key, float(value), row.time_ms, row.step)
            for row in rows
            for key, value in row.values.items()
        ]
        for start in range(0, len(metrics), _METRICS_PER_REQUEST):
            batch = metrics[start : start + _METRICS_PER_REQUEST]
            self._store.client.log_batch(self._run_ids[trial.id], batch, synchronous=True)
        self._save_view(list(rows[-1].values))

    def attach(self, trial: Trial, files: Files) -> None:
        self._upload(trial.id, files.folder)
        for name, path in files.checkpoints.items():
            if path.name != name:  # the best is also the final one
                self._upload(trial.id, path, f"checkpoints/{name}")
        if files.policy:
            try:
                log_policy(self._store, self._experiment, self._run_ids[trial.id], files.policy)
            except MlflowException as error:
                if error.error_code != "ENDPOINT_NOT_FOUND":
                    raise
                self._watch.notify(
                    "The MLflow server is older than MLflow 3, so it gets the best policy as a "
                    "checkpoint, but not as a model."
                )

    def close(self, trial: Trial, is_best: bool, seal: str) -> None:
        run_id = self._run_ids[trial.id]
        if trial.id in self._replayed:
            self._correct_last_value(trial)
            self._replayed.remove(trial.id)
        end_time = milliseconds(trial.end_time or trial.start_time)
        self._store.client.set_terminated(run_id, _STATUS[trial.status], end_time)
        tags = {f"tune_rl.{k}": v for k, v in description.outcome(trial, is_best).items()}
        name = description.run_name(trial, is_best)[:_MAX_NAME_LENGTH]
        self._write(trial.id, tags | {"mlflow.runName": name, _SEAL: seal})

    def show_leader(self, text: str, score: float) -> None:
        self._write("", {_NOTE: pages.escaped(redact(text))})
        if math.isfinite(score) and score != self._leader_score:
            key, step = f"leader_{legal_key(self._sweep.metric)}", self._sweep.steps_spent
            self._store.client.log_metric(
                self._run_ids[""], key, score, step=step, synchronous=True
            )
            self._leader_score = score

    def conclude(self, seal: str) -> None:
        sweep, run_id = self._sweep, self._run_ids[""]
        best, facts = description.winner(sweep), description.conclusion(sweep)
        tables = {"leaderboard.json": description.leaderboard(sweep)}
        if confirmation := comparison(sweep):
            tables["confirmation.json"] = description.confirmation_table(confirmation)
        tables |= {f"{name}.json": each for name, each in description.answer_tables(sweep).items()}
        with tempfile.TemporaryDirectory() as temporary:
            self._watch.expect(None)
            pictures = list(write_pictures(sweep, Path(temporary)))
            write_sweep_documents(sweep, Path(temporary))
            for name, (columns, rows) in tables.items():
                write_redacted(Path(temporary, name), {"columns": columns, "data": rows})
            self._upload("", Path(temporary))
        # Step and time only grow, so that after a resume the table shows the newer value.
        step = sum(trial.results[-1].env_steps for trial in sweep.trials.values() if trial.results)
        now, shown = milliseconds(time.time()), self._store.client.get_run(run_id).data.metrics
        numbers = description.headline(sweep).items()
        metrics = [
            Metric(key, value, now, step) for key, value in numbers if shown.get(key) != value
        ]
        self._store.client.log_batch(run_id, metrics, synchronous=True)
        end_time = milliseconds(sweep.last_time)
        self._store.client.set_terminated(run_id, _STATUS[facts["status"]], end_time)
        best_run = self._run_ids.get(best.id, "") if best else ""
        tags = {f"tune_rl.{key}": value for key, value in facts.items()} | {
            _NOTE: pages.note(sweep, self._experiment, self._run_ids, pictures, _MAX_TAG_LENGTH),
            "mlflow.loggedArtifacts": [{"path": name, "type": "table"} for name in tables],
            "tune_rl.metric": f"{sweep.metric} ({sweep.mode})",
            "tune_rl.best_run_id": best_run,
            "tune_rl.model_uri": best_run and newest_model(self._store, best_run),
            _SEAL: seal,
        }
        self._describe_experiment()
        self._write("", tags)

    def _describe_experiment(self) -> None:
        """Its description shows above the table of runs. One that a user has written stays."""
        current = self._store.client.get_experiment(self._experiment).tags.get(_NOTE, "")
        answer = pages.experiment_note(self._sweep, _MAX_TAG_LENGTH)
        if answer and (not current or current.startswith(pages.NOTE_OPENING)):
            with contextlib.suppress(MlflowException):  # a user may not be allowed to tag it
                self._store.client.set_experiment_tag(self._experiment, _NOTE, answer)

    def settle(self, wait: bool) -> dict[str, str]:
        return {}

    def where(self) -> str:
        uri, page = redact(self._store.uri), pages.view_link(self._experiment, self._sweep)
        if uri.startswith("http"):
            return f"MLflow dashboard: {uri.replace('***@', '').rstrip('/')}/{page}"
        if self._store.is_served:
            return f"MLflow: run {self._run_ids['']} at {uri}"
        # The link matters: MLflow's own first page is about language models, and shows no runs.
        return (
            f"MLflow dashboard: mlflow ui --backend-store-uri {shlex.quote(uri)}\n"
            f"  then open http://127.0.0.1:5000/{page}"
        )

    def _upload(self, trial_id: str, folder: Path, under: str = "") -> None:
        self._store.upload(self._store.client.log_artifact, self._run_ids[trial_id], folder, under)

    def _save_view(self, series: list[str]) -> None:
        """Anew whenever a series appears, since many have no value before the first update."""
        if new := [key for key in series if key not in self._series]:
            self._series |= dict.fromkeys(new)
            views = pages.saved_views(self._sweep, self._run_ids[""], list(self._series))
            with contextlib.suppress(MlflowException):  # a user may not be allowed to tag it
                for tag, view in views.items():
                    self._store.client.set_experiment_tag(self._experiment, tag, view)

    def _create_run(self, trial_id: str, name: str, start: float, tags: dict[str, str]) -> None:
        tags = self._tags | tags | {SWEEP_ID: self._sweep.id}
        run = self._store.client.create_run(
            self._experiment, milliseconds(start), tags, name[:_MAX_NAME_LENGTH]
        )
        self._run_ids[trial_id] = run.info.run_id

    def _write(
        self, trial_id: str, tags: dict[str, Any], params: dict[str, Any] | None = None
    ) -> None:
        texts = {legal_key(key): description.text(item) for key, item in (params or {}).items()}
        self._store.client.log_batch(
            self._run_ids[trial_id],
            params=[Param(key, text[:_MAX_PARAM_LENGTH]) for key, text in texts.items()],
            tags=[RunTag(key, description.text(v)[:_MAX_TAG_LENGTH]) for key, v in tags.items()],
            synchronous=True,
        )

    def _correct_last_value(self, trial: Trial) -> None:
        """A run's table shows the value at its highest step, which may be from a first attempt."""
        run_id, key = self._run_ids[trial.id], legal_key(self._sweep.metric)
        history = self._store.client.get_metric_history(run_id, key)
        shown = max(history, key=lambda metric: (metric.step, metric.timestamp), default=None)
        value = trial.last(self._sweep.metric)
        if shown and shown.value != value and math.isfinite(value):
            when = max(milliseconds(trial.results[-1].time), shown.timestamp + 1)
            self._store.client.log_metric(run_id, key, value, when, shown.step, synchronous=True)
