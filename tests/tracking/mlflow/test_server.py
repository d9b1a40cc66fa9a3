"""A real MLflow server, reached through a relay that is slow or refuses."""

import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.records.journals import Driver
from tests.tracking.readback import assert_whole, mlflow_runs
from tests.tracking.servers import Relay, mlflow_server
from tests.tracking.toys import send, write_trials
from tune_rl.tracking import TrackerError, sync

pytestmark = pytest.mark.slow
POLICY = Path(__file__).parents[2] / "checkpoint" / "format_1" / "ppo"


@pytest.fixture(scope="module")
def server(tmp_path_factory, empty_store):
    server = mlflow_server(Path(shutil.copy(empty_store, tmp_path_factory.mktemp("server"))))
    yield server.start()
    server.stop()


@pytest.fixture
def relay(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    relay = Relay(server)
    yield relay
    relay.stop()
    client = MlflowClient(server.url)
    experiment = client.get_experiment_by_name("demo").experiment_id
    for run in client.search_runs([experiment]):
        client.delete_run(run.info.run_id)


def write_winner(folder):
    checkpoint = shutil.copytree(POLICY, folder / "saved")
    driver = Driver(folder)
    driver.start("a")
    driver.train("a", 1)
    driver.journal.checkpoint("a", checkpoint)
    driver.end("a")
    driver.close()
    return folder


def listed(server, run, path=None):
    return {found.path for found in MlflowClient(server.url).list_artifacts(run.id, path)}


def test_a_distant_server_is_timed_by_its_silence_and_not_by_its_work(server, relay, tmp_path):
    driver = Driver(tmp_path)
    driver.start("many files")
    driver.train("many files", 0)
    checkpoint, _ = driver.save("many files")
    for number in range(25):  # as best and as final, they take 10 s
        (checkpoint / f"{number}.txt").touch()
    driver.end("many files")
    driver.close()
    relay.delay = 0.2
    sync(write_winner(tmp_path), {"mlflow": {"tracking_uri": relay.url, "timeout": 8}})

    runs = mlflow_runs(tmp_path, server.url)
    assert_whole(runs, tmp_path)
    assert len(listed(server, runs["many files"], "checkpoints/final")) == 26
    model_id = runs[""].facts["model_uri"].removeprefix("models:/")
    assert MlflowClient(server.url).get_logged_model(model_id).status == "READY"


def test_a_refused_trial_holds_up_no_other_and_is_sent_again(server, relay, tmp_path):
    relay.refuse = lambda request: 403 * ("runs/create" in request and "000 lr" in request)
    with pytest.raises(TrackerError, match="403"):
        sync(write_trials(tmp_path, *"abc"), {"mlflow": {"tracking_uri": relay.url}})
    states = {trial: run.state for trial, run in mlflow_runs(tmp_path, server.url).items()}
    assert states == dict.fromkeys(["", "b", "c"], "FINISHED")

    send("mlflow", tmp_path, tracking_uri=server.url)
    runs = mlflow_runs(tmp_path, server.url)
    assert_whole(runs, tmp_path)
    assert runs["a"].id in runs[""].facts["mlflow.note.content"]


def test_a_server_older_than_mlflow_3_gets_all_but_the_model(server, relay, tmp_path, capsys):
    relay.refuse = lambda request: 404 * ("logged-models" in request or "server-info" in request)
    assert send("mlflow", write_winner(tmp_path), tracking_uri=relay.url) is None
    assert "older than MLflow 3" in capsys.readouterr().out
    runs = mlflow_runs(tmp_path, server.url)
    assert_whole(runs, tmp_path)
    assert "checkpoints/best/manifest.json" in listed(server, runs["a"], "checkpoints/best")
    assert (runs[""].facts["model_uri"], bool(runs["a"].facts["seal"])) == ("", True)
