"""Sweep folders that move, or have odd paths, and storage that lies elsewhere."""

import json
import shutil

import pytest

from tests.records.journals import Driver
from tests.tracking.readback import READERS, assert_whole, mlflow_runs
from tests.tracking.toys import send, write_trials
from tune_rl.tracking import sync
from tune_rl.tracking.settings import MLflowSettings, remember, remembered


def assert_files_in(runs, folder):
    assert_whole(runs, folder)
    for trial, run in runs.items():
        path = run.files["checkpoints/best/weights.txt" if trial else "versions.json"]
        assert path.is_relative_to(folder)
        assert path.is_file()


@pytest.mark.parametrize("kind", READERS)
def test_a_moved_folder_has_all_its_files_in_the_new_place(kind, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "staging"))
    send(kind, write_trials(folder, "a"))
    moved = folder.rename(tmp_path / "moved")
    assert send(kind, write_trials(moved, "b")) is None
    assert_files_in(READERS[kind](moved), moved)
    assert not folder.exists()


def test_a_copy_leaves_its_original_alone_and_keeps_the_users_own_runs(folder, tmp_path):
    from mlflow import MlflowClient

    send("mlflow", write_trials(folder, "a"))
    own = MlflowClient(f"sqlite:///{folder}/mlflow.db").create_run("1").info.run_id
    before, copy = set(folder.rglob("*")), shutil.copytree(folder, tmp_path / "copy")
    send("mlflow", write_trials(copy, "b"))
    assert set(folder.rglob("*")) == before
    client = MlflowClient(f"sqlite:///{copy}/mlflow.db")
    assert [run.info.run_id for run in client.search_runs(["1"])] == [own]
    assert client.get_experiment("1").name == "demo (before move 1)"
    client.delete_run(own)
    assert_files_in(mlflow_runs(copy), copy)


def test_places_that_were_given_inside_the_folder_move_with_it(folder, tmp_path):
    given = {"tracking_uri": f"sqlite:///{folder}/mlflow.db", "artifact_location": f"{folder}/x"}
    remember(folder, MLflowSettings.parse(given))
    send("mlflow", write_trials(folder, "a"), **given)
    moved = folder.rename(tmp_path / "moved")
    send("mlflow", moved, **remembered(moved)["mlflow"])
    assert_files_in(mlflow_runs(moved), moved)
    assert not folder.exists()


def test_a_store_elsewhere_is_rebuilt_only_if_it_moved_itself(folder, tmp_path):
    first, second = (write_trials(tmp_path / name, "a") for name in ("first", "second"))
    uri, placed = f"sqlite:///{folder}/mlflow.db", tmp_path / "placed" / "mlartifacts"
    send("mlflow", first, tracking_uri=uri, artifact_location=str(placed))
    before = mlflow_runs(folder)["a"].id
    send("mlflow", first, tracking_uri=uri)
    assert mlflow_runs(folder)["a"].id == before

    send("mlflow", second, tracking_uri=uri, experiment_name="other")
    moved = folder.rename(tmp_path / "moved")
    send("mlflow", second, tracking_uri=f"sqlite:///{moved}/mlflow.db", experiment_name="other")
    assert len(list(moved.glob("mlartifacts/*/artifacts/config.json"))) == 2
    assert not folder.exists()


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("name", ["my%20sweep", "what? #1"])
def test_any_folder_name_keeps_the_record_inside_it(kind, name, folder, tmp_path, monkeypatch):
    odd = folder.rename(tmp_path / name)
    monkeypatch.setenv("WANDB_DATA_DIR", str(odd / "wandb"))
    assert send(kind, write_trials(odd, "a")) is None
    assert list(tmp_path.iterdir()) == [odd]
    assert_files_in(READERS[kind](odd), odd)

    monkeypatch.chdir(odd)
    relative = MLflowSettings(tracking_uri="sqlite:///mlflow.db")
    assert relative.with_environment().uri(tmp_path) == MLflowSettings().uri(odd)


@pytest.mark.slow
def test_sync_takes_checkpoints_from_the_sweeps_own_endpoint(folder, tmp_path, monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "{}:{}".format(*server.get_host_and_port())
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    storage = f"s3://sweeps/rl?scheme=http&region=us-east-1&endpoint_override={address}"
    try:
        s3 = boto3.client("s3", endpoint_url=f"http://{address}")
        s3.create_bucket(Bucket="sweeps")
        s3.put_object(Bucket="sweeps", Key="rl/a/checkpoint_0/weights.txt", Body=b"7")
        driver = Driver(folder)
        driver.start("a")
        driver.train("a", 7)
        # Without `storage`, this scheme names no filesystem, so a fault here cannot reach AWS.
        driver.journal.checkpoint("a", "minio://sweeps/rl/a/checkpoint_0")
        driver.end("a")
        driver.close()
        of_tune_run = shutil.copytree(folder, tmp_path / "plain")
        settings = {"algorithm": "ppo", "storage": storage}
        saved = {"format": 2, "id": "1", "extensions": {}, "settings": settings}
        saved["searches"] = {"ppo": {"config": {}, "space": {}}}
        (folder / "sweep.json").write_text(json.dumps(saved))
        sync(folder)
        sync(of_tune_run, storage=storage)
    finally:
        server.stop()
    for synced in (folder, of_tune_run):
        assert mlflow_runs(synced)["a"].files["checkpoints/best/weights.txt"].read_text() == "7"
