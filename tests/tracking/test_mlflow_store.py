import contextlib
import gc
import math
import random
import sqlite3

import pytest

from tune_rl.tracking import mlflow_store
from tune_rl.tracking.tracker import Row


def test_sqlite_gets_the_rows_that_log_batch_would_write(folder):
    from mlflow import MlflowClient
    from mlflow.entities import Metric

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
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
        mlflow_store.log_to_sqlite(client, ours, rows)
        for step, time, values in rows:
            client.log_batch(theirs, [Metric(k, float(v), time, step) for k, v in values.items()])

    with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database:
        for table in ("metrics", "latest_metrics"):
            query = f"SELECT * FROM {table} WHERE run_uuid = ?"
            written, expected = (
                {
                    tuple(cell for cell in row if cell != run)
                    for row in database.execute(query, [run])
                }
                for run in (ours, theirs)
            )
            assert len(expected) >= 15
            assert written == expected


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        mlflow_store.import_sql_store()
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
