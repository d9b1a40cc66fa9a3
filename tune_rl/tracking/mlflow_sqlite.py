"""Short cuts for a store in SQLite, where MLflow's own code would run on the trials' cores.

They rely on its tables, and tests hold what they write equal to what its client writes.
"""

import contextlib
import math
import os
import re
import sqlite3
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from tune_rl.tracking import mlflow_store
from tune_rl.tracking.tracker import Row

if TYPE_CHECKING:
    from mlflow import MlflowClient

_POINT = "(run_uuid, key, value, is_nan, timestamp, step) VALUES (?, ?, ?, ?, ?, ?)"
_ADD_POINT = f"INSERT INTO metrics {_POINT} ON CONFLICT DO NOTHING"
_KEEP_NEWEST = f"""
    INSERT INTO latest_metrics {_POINT} ON CONFLICT (key, run_uuid) DO UPDATE
    SET (step, timestamp, value, is_nan)
        = (excluded.step, excluded.timestamp, excluded.value, excluded.is_nan)
    WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)
"""
_LABEL = "(run_uuid, key, value) VALUES (?, ?, ?) ON CONFLICT (key, run_uuid)"
_ADD_PARAM = f"INSERT INTO params {_LABEL} DO NOTHING"
_SET_TAG = f"INSERT INTO tags {_LABEL} DO UPDATE SET value = excluded.value"
_END_RUN = "UPDATE runs SET status = ?, end_time = ?, name = ? WHERE run_uuid = ?"


def is_ready(path: Path, experiment: str) -> bool:
    """Whether MLflow can surely log there. If not, MLflow itself must be asked what is wrong."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        return False
    if not path.exists():
        return True
    deleted = "SELECT 1 FROM experiments WHERE name = ? AND lifecycle_stage != 'active'"
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=1)) as database:
            schema = {row[0] for row in database.execute("SELECT version_num FROM alembic_version")}
            is_deleted = database.execute(deleted, [experiment]).fetchone()
    except sqlite3.Error:
        return False
    return os.access(path, os.W_OK) and not is_deleted and bool(schema) and schema == _schema()


def log_rows(client: "MlflowClient", run_id: str, rows: list[Row]) -> None:
    """As `log_batch`, which builds an object for each number."""
    points = [
        (run_id, key, 0.0 if is_nan else float(value), is_nan, row.time_ms, row.step)
        for row in rows
        for key, value in row.values.items()
        for is_nan in [math.isnan(value)]
    ]
    mlflow_store.execute(client, {_ADD_POINT: points, _KEEP_NEWEST: points})


def log_labels(
    client: "MlflowClient", run_id: str, tags: dict[str, str], params: dict[str, str]
) -> None:
    """As `log_batch`, which reads the whole run three times."""
    statements = {_SET_TAG: tags, _ADD_PARAM: params}
    mlflow_store.execute(
        client, {sql: [(run_id, *item) for item in new.items()] for sql, new in statements.items()}
    )


def end_run(client: "MlflowClient", run_id: str, status: str, end_time: int, name: str) -> None:
    """As `mlflow_store.set_status`, which reads the whole run too."""
    ending, naming = (status, end_time, name, run_id), (run_id, "mlflow.runName", name)
    mlflow_store.execute(client, {_END_RUN: [ending], _SET_TAG: [naming]})


def _schema() -> set[str]:
    """The installed MLflow's newest migration: the one that no other builds on."""
    package = Path(str(metadata.distribution("mlflow").locate_file("mlflow")))
    files = package.glob("store/db_migrations/versions/*.py")
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    own, earlier = (
        set(re.findall(rf'^{name} = "(\w+)"', text, re.MULTILINE))
        for name in ("revision", "down_revision")
    )
    return own - earlier
