import contextlib
import math
import random
import sqlite3

import pytest

from tune_rl import ConfigError
from tune_rl.tracking import MLflowCallback, mlflow_sqlite, mlflow_store
from tune_rl.tracking.tracker import Row


@pytest.fixture
def client(folder):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{folder}/mlflow.db")


def sql(folder, statement, *values):
    with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        return database.execute(statement, values).fetchall()


def rows_of(folder, table, run):
    rows = sql(folder, f"SELECT * FROM {table} WHERE run_uuid = ?", run)
    return {tuple(cell for cell in row if cell != run) for row in rows}


def test_sqlite_gets_the_rows_that_log_batch_would_write(folder, client):
    from mlflow.entities import Metric

    ours, theirs = (client.create_run("0").info.run_id for _ in range(2))
    rng = random.Random(0)
    keys = [f"a/{index} é" for index in range(20)]
    for _ in range(12):  # with repeats, ties and steps that go back
        rows = [
            Row(
                rng.randrange(4),
                rng.randrange(3),
                {key: rng.choice([-1, 2, 0.1, math.nan]) for key in rng.sample(keys, 5)},
            )
            for _ in range(rng.randint(1, 3))
        ]
        mlflow_sqlite.log_rows(client, ours, rows)
        for step, time, values in rows:
            client.log_batch(theirs, [Metric(k, float(v), time, step) for k, v in values.items()])

    for table in ("metrics", "latest_metrics"):
        assert len(rows_of(folder, table, theirs)) >= 15
        assert rows_of(folder, table, ours) == rows_of(folder, table, theirs)


def test_sqlite_gets_the_tags_and_params_that_log_batch_would_write(folder, client):
    from mlflow.entities import Param, RunTag

    ours, theirs = (client.create_run("0", run_name="same").info.run_id for _ in range(2))
    params = {"lr": "0.1", "note é": "'); DROP TABLE runs; --", "empty": ""}
    for tags, given in [({"a": "1", "b": "?"}, params), ({"a": ""}, {}), ({}, params)]:
        mlflow_sqlite.log_labels(client, ours, tags, given)
        client.log_batch(
            theirs,
            params=[Param(*item) for item in given.items()],
            tags=[RunTag(*item) for item in tags.items()],
        )
    for table in ("tags", "params"):
        assert len(rows_of(folder, table, theirs)) >= 3
        assert rows_of(folder, table, ours) == rows_of(folder, table, theirs)


def test_a_run_ends_as_it_would_through_mlflow(folder, client):
    ours, theirs = (client.create_run("0", start_time=1).info.run_id for _ in range(2))
    mlflow_sqlite.end_run(client, ours, "KILLED", 5, "BEST 001")
    mlflow_store.set_status(client, theirs, "KILLED", 5, "BEST 001")
    sql(folder, "UPDATE runs SET artifact_uri = NULL")  # which holds the run's id
    for table in ("runs", "tags"):
        assert rows_of(folder, table, ours) == rows_of(folder, table, theirs) != set()


def test_a_sound_store_or_a_place_for_one_is_ready(folder, client):
    client.create_experiment("sweep")
    client.delete_experiment(client.create_experiment("another"))
    assert mlflow_sqlite.is_ready(folder / "mlflow.db", "sweep")
    assert mlflow_sqlite.is_ready(folder / "new.db", "sweep")
    assert not mlflow_sqlite.is_ready(folder / "mlflow.db", "another")
    assert not mlflow_sqlite.is_ready(folder / "mlflow.db" / "inside.db", "sweep")
    assert not mlflow_sqlite.is_ready(folder, "sweep")


def test_a_store_of_another_version_of_mlflow_is_refused(folder):
    sql(folder, "UPDATE alembic_version SET version_num = '451aebb31d03'")
    with pytest.raises(ConfigError, match="out-of-date database schema"):
        MLflowCallback(f"sqlite:///{folder}/mlflow.db", folder=folder).check()


def test_a_file_that_is_no_database_is_not_ready_and_is_left_alone(tmp_path):
    (path := tmp_path / "notes.db").write_text("my notes")
    assert not mlflow_sqlite.is_ready(path, "sweep")
    assert path.read_text() == "my notes"
