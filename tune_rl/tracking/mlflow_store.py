"""What MLflow's public client cannot do. Every use of its private names is in this file."""

import gc
import importlib
import math
from typing import TYPE_CHECKING, Any

from tune_rl.tracking.tracker import Row

if TYPE_CHECKING:
    from mlflow import MlflowClient


def import_sql_store() -> None:
    """A sweep waits for this import, a third of which the garbage collector would take."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
    finally:
        if was_collecting:
            gc.enable()


def ping(client: "MlflowClient", timeout: float) -> None:
    """One request without retries, if the store is behind a server. Any answer will do."""
    store = _store(client)
    if hasattr(store, "get_host_creds"):
        import requests
        from mlflow.exceptions import MlflowException
        from mlflow.utils.rest_utils import http_request

        try:
            http_request(
                store.get_host_creds(), "/health", "GET", 0, timeout=timeout, raise_on_status=False
            )
        except MlflowException as error:
            if type(error.__cause__ or error.__context__) is requests.ConnectionError:
                raise ConnectionError("the server cannot be reached") from None
            raise


def set_status(client: "MlflowClient", run_id: str, status: str, end_time: int) -> None:
    """As `set_terminated`, which prints two links for each run, with any password in the URI."""
    from mlflow.entities import RunStatus

    _store(client).update_run_info(run_id, RunStatus.from_string(status), end_time, None)


def log_to_sqlite(client: "MlflowClient", run_id: str, rows: list[Row]) -> None:
    """As `log_batch`, in two statements. That builds an object a number, on the trials' cores."""
    from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric
    from sqlalchemy import tuple_
    from sqlalchemy.dialects.sqlite import insert

    points = [
        {
            "run_uuid": run_id,
            "key": key,
            "value": 0.0 if math.isnan(value) else float(value),
            "is_nan": math.isnan(value),
            "timestamp": row.time_ms,
            "step": row.step,
        }
        for row in rows
        for key, value in row.values.items()
    ]
    history, latest = (insert(table.__table__) for table in (SqlMetric, SqlLatestMetric))
    new, old, order = latest.excluded, latest.table.c, ("step", "timestamp", "value")
    keeping_newest = latest.on_conflict_do_update(
        set_={name: new[name] for name in (*order, "is_nan")},
        index_elements=["key", "run_uuid"],
        where=tuple_(*(new[name] for name in order)) > tuple_(*(old[name] for name in order)),
    )
    with _store(client).ManagedSessionMaker(read_only=False) as session:
        session.execute(history.on_conflict_do_nothing(), points)
        session.execute(keeping_newest, points)


def erase_metrics(client: "MlflowClient", run_id: str) -> bool:
    """Deletes a run's metrics, if the store is a database. A server offers no way to."""
    store = _store(client)
    if not hasattr(store, "ManagedSessionMaker"):
        return False
    from mlflow.store.tracking.dbmodels.models import SqlLatestMetric, SqlMetric

    with store.ManagedSessionMaker(read_only=False) as session:
        for table in (SqlLatestMetric, SqlMetric):
            session.query(table).filter(table.run_uuid == run_id).delete()
    return True


def _store(client: "MlflowClient") -> Any:
    return client._tracking_client.store
