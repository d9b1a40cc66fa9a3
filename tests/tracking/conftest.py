import shutil

import pytest


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """An MLflow database with its tables. Making one takes seconds, and copying it does not."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def folder(tmp_path, empty_store):
    """A sweep's folder whose MLflow store exists."""
    (tmp_path / "sweep").mkdir()
    shutil.copy(empty_store, tmp_path / "sweep")
    return tmp_path / "sweep"
