import math
import os
import signal
import socket
import subprocess
import sys
import threading

import pyarrow.fs
import pytest
import ray
from ray import tune

from tests.records.journals import Driver
from tests.tracking.readback import READERS, assert_whole, mlflow_runs, wandb_runs
from tests.tracking.servers import mlflow_server
from tests.tracking.toys import followers, run, send
from tune_rl.errors import ConfigError
from tune_rl.records.reader import read_journal
from tune_rl.tracking import MLflowCallback, TrackerError, TrackerWarning, WandbCallback, sync

pytestmark = [
    pytest.mark.usefixtures("local_ray"),
    pytest.mark.filterwarnings("ignore:Trials will be ranked"),
]


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")


SHORT = {
    "stop": {"timesteps_total": 300},
    "checkpoint_config": tune.CheckpointConfig(checkpoint_at_end=True),
}


def test_with_no_settings_all_goes_into_the_sweeps_folder(folder, tmp_path, monkeypatch, capsys):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    callbacks = [MLflowCallback(), WandbCallback(mode="min")]
    config = {"lr": tune.grid_search([2.0, 1.0])}
    run(folder.parent, config, callbacks, metric="score", mode="min", **SHORT)

    for read in READERS.values():
        runs = read(folder)
        assert_whole(runs, folder)
        (best,) = (found for found in runs.values() if found.is_best)
        assert best.name == "BEST 001 lr=1"
        assert best.files["checkpoints/best/state.json"].read_text() == "[3.0, 300]"
        assert {path.is_relative_to(folder) for path in runs[""].files.values()} == {True}
    assert not followers()
    assert list((tmp_path / "cwd").iterdir()) == []
    printed = capsys.readouterr().out
    assert f"mlflow ui --backend-store-uri sqlite:///{folder}/mlflow.db" in printed
    assert f"wandb sync {folder}/wandb/offline-run-*" in printed


def test_checkpoints_come_from_tunes_filesystem_while_the_journal_stays_local(folder, tmp_path):
    (tmp_path / "remote").mkdir()
    remote = pyarrow.fs.SubTreeFileSystem(str(tmp_path / "remote"), pyarrow.fs.LocalFileSystem())
    run("bucket", {"lr": 1.0}, [MLflowCallback(folder=folder)], storage_filesystem=remote, **SHORT)

    (trial,) = read_journal(folder).trials.values()
    assert trial.checkpoints[0].location.startswith("subtree://bucket/sweep/")
    files = mlflow_runs(folder)[trial.id].files
    assert files["checkpoints/final/state.json"].read_text() == "[3.0, 300]"


@pytest.mark.slow
def test_a_tracker_that_hangs_is_killed_holds_up_nothing_and_sync_completes_it(folder):
    Driver(folder).close()  # so that this is a resume, which does not check the settings
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = MLflowCallback(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.5)
        with pytest.warns(TrackerWarning, match="no answer for 0.5 s.*tune-rl sync") as caught:
            analysis = run(folder.parent, {"lr": 1.0}, [hanging, WandbCallback()], **SHORT)
    assert sum(warning.category is TrackerWarning for warning in caught) == 1
    assert not followers()
    assert analysis.trials[0].last_result["score"] == 3
    assert_whole(wandb_runs(folder), folder)

    sync(folder, {"mlflow": {"tracking_uri": f"sqlite:///{folder}/mlflow.db", "timeout": 300}})
    assert_whole(mlflow_runs(folder), folder)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.slow
def test_a_wrong_address_is_refused_before_any_trial_but_does_not_block_a_resume(
    tmp_path, closed_port
):
    callback = MLflowCallback(f"http://me:hunter2@127.0.0.1:{closed_port}")
    with pytest.raises(ConfigError, match=r"http://\*\*\*@127.*cannot be reached") as refusal:
        run(tmp_path, {"lr": 1.0}, [callback], **SHORT)
    assert "hunter2" not in str(refusal.value)
    assert not {"journal.jsonl", "tracking.json"} & {path.name for path in tmp_path.rglob("*")}
    assert not [path for path in tmp_path.rglob("result.json") if path.stat().st_size]

    Driver(tmp_path / "sweep").close()
    with pytest.warns(TrackerWarning, match="cannot be reached"):
        assert run(tmp_path, {"lr": 1.0}, [callback], **SHORT).trials[0].status == "TERMINATED"


def test_the_follower_that_has_tried_the_settings_is_the_one_that_follows(folder):
    callback = MLflowCallback(f"sqlite:///{folder}/mlflow.db", folder=folder)
    callback.check()
    (first,) = followers()
    seen = []

    class Peek(tune.Callback):
        def on_trial_result(self, **info):
            seen.extend(follower.pid for follower in followers())

    run(folder.parent, {"lr": 1.0}, [callback, Peek()], **SHORT)
    assert set(seen) == {first.pid}
    assert_whole(mlflow_runs(folder), folder)
    assert not followers()


def test_a_deleted_experiment_is_refused(folder):
    from mlflow import MlflowClient

    uri = f"sqlite:///{folder}/mlflow.db"
    client = MlflowClient(uri)
    client.delete_experiment(client.create_experiment("sweep"))
    with pytest.raises(ConfigError, match="'sweep' was deleted"):
        run(folder.parent, {"lr": 1.0}, [MLflowCallback(uri)], **SHORT)


@pytest.mark.slow
@pytest.mark.parametrize("interruption", ["SIGINT", "SIGKILL"])
def test_a_pbt_sweep_that_is_interrupted_and_resumed_is_whole_in_both(folder, interruption):
    address = ray.get_runtime_context().gcs_address
    environment = os.environ | {"TEST_RAY_ADDRESS": address, "TUNE_GLOBAL_CHECKPOINT_S": "0"}

    def launch(action):
        command = [sys.executable, "-m", "tests.tracking.pbt_sweep", folder.parent, action]
        return subprocess.run(command, env=environment, timeout=400).returncode

    assert launch(interruption) == {"SIGINT": 0, "SIGKILL": -signal.SIGKILL}[interruption]
    assert "interrupted" in {trial.status for trial in read_journal(folder).trials.values()}
    parent = mlflow_runs(folder)[""].id
    if interruption == "SIGINT":
        for read in READERS.values():
            assert_whole(read(folder), folder)

    assert launch("resume") == 0
    trials = read_journal(folder).trials.values()
    assert [trial.status for trial in trials] == ["finished"] * 3
    assert mlflow_runs(folder)[""].id == parent
    for read in READERS.values():
        runs = read(folder)
        assert_whole(runs, folder)
        assert sum(found.is_best for found in runs.values()) == 1
        for trial in trials:
            assert [r.timesteps for r in trial.lineage()] == list(range(100, 1501, 100))
            series = runs[trial.id].series
            assert len(series["exploit/donor"]) == len(trial.exploits)
            # Ray's own PBT shows that it mutates only at its first exploit.
            since = series["exploit/donor"][0][0] if trial.exploits else math.inf
            rates, logged = set(series["learning_rate"]), set(series["config/lr"])
            assert {point for point in rates if point[0] >= since} <= logged <= rates


@pytest.fixture
def server(folder, tmp_path):
    store = (folder / "mlflow.db").rename(tmp_path / "server.db")
    server = mlflow_server(store)
    yield server.start()
    server.stop()


@pytest.mark.slow
def test_a_server_that_stops_mid_sweep_ends_nothing_and_sync_makes_it_whole(
    folder, server, capfd, caplog
):
    from mlflow import MlflowClient

    client = MlflowClient(server.url)

    class Outage(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            if trial is trials[0] and result["timesteps_total"] == 200:
                while not client.search_runs(["1"], "metrics.results_logged = 2"):
                    threading.Event().wait(0.1)
                server.stop()

    callbacks = [MLflowCallback(server.url.replace("//", "//me:hunter2@")), Outage()]
    config = {"lr": tune.grid_search([1.0, 2.0, 3.0])}
    with pytest.warns(TrackerWarning) as caught:
        run(folder.parent, config, callbacks, max_concurrent_trials=1, **SHORT)

    (warning,) = (str(w.message) for w in caught if w.category is TrackerWarning)
    assert f"tune-rl sync {folder}" in warning
    assert [trial.status for trial in read_journal(folder).trials.values()] == ["finished"] * 3
    with pytest.raises(TrackerError, match="cannot be reached"):
        sync(folder)

    server.start()
    assert len(mlflow_runs(folder, server.url)) == 2
    (line,) = sync(folder)
    assert_whole(mlflow_runs(folder, server.url), folder)
    send("mlflow", folder, tracking_uri=server.url)
    assert_whole(runs := mlflow_runs(folder, server.url), folder)
    assert f"{server.url}/#/experiments/" in line
    (best,) = (found for found in runs.values() if found.is_best)
    saved = client.download_artifacts(best.id, "checkpoints/best/state.json", str(folder.parent))
    with open(saved) as file:
        assert file.read() == "[9.0, 300]"

    # A server cannot erase, so a replayed step keeps its first value, but for the very last.
    for scores in ([1, 2, 3], [10, 20]):
        send("mlflow", folder, tracking_uri=server.url)
        driver = Driver(folder)
        driver.run("again", *scores)
        driver.close()
    sync(folder, {"mlflow": {"tracking_uri": server.url.replace("//", "//me:hunter2@")}})
    again = mlflow_runs(folder, server.url)["again"]
    assert again.series["results_logged"] == [(100, 1), (200, 2), (300, 3)]
    assert client.get_run(again.id).data.metrics["score"] == 20

    assert "hunter2" not in "".join([warning, caplog.text, *capfd.readouterr()])
    files = [path for path in folder.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
