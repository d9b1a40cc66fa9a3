"""What MLflow's public client cannot do. Every use of its private names is in this file."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlflow import MlflowClient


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


def set_status(
    client: "MlflowClient", run_id: str, status: str, end_time: int, name: str | None = None
) -> None:
    """As `set_terminated`, which prints two links for each run, with any password in the URI."""
    from mlflow.entities import RunStatus

    _store(client).update_run_info(run_id, RunStatus.from_string(status), end_time, name)


def execute(client: "MlflowClient", statements: dict[str, list[Any]]) -> None:
    """Runs each SQL statement on its rows of values, all in one transaction."""
    with _store(client).ManagedSessionMaker(read_only=False) as session:
        for statement, rows in statements.items():
            if rows:
                session.connection().exec_driver_sql(statement, rows)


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
