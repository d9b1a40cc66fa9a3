import contextlib
import json
import socket
import sqlite3

import pytest

from tests.records.journals import Driver
from tests.tracking.readback import assert_whole, mlflow_runs, wandb_runs
from tests.tracking.toys import followers, send
from tune_rl.errors import ConfigError
from tune_rl.tracking import MLflowCallback, WandbCallback, sync
from tune_rl.tracking.callbacks import callbacks_for
from tune_rl.tracking.settings import remember


def finished(folder):
    driver = Driver(folder)
    driver.run("a", 1, 2)
    driver.close()
    return folder


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ({}, [MLflowCallback]),
        ({"wandb": None}, [MLflowCallback, WandbCallback]),
        ({"mlflow": False, "wandb": {"project": 2024}}, [WandbCallback]),
        ({"mlflow": False}, []),
    ],
)
def test_mlflow_is_on_unless_turned_off_and_nothing_is_touched(tmp_path, section, expected):
    assert [type(callback) for callback in callbacks_for(section, tmp_path / "out")] == expected
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("wandb", "tracking: must be a mapping"),
        ({"wanb": True}, "tracking.wanb: unknown tracker. Did you mean 'wandb'"),
        ({"wandb": "apex"}, "tracking.wandb: must be true, false or a mapping"),
        ({"wandb": {"projet": "x"}}, "tracking.wandb.projet: unknown .* mean 'project'"),
        ({"wandb": {"project": "a/b"}}, "tracking.wandb.project: must hold none of"),
        ({"wandb": {"tags": ["x" * 65]}}, "tracking.wandb.tags: .* at most 64"),
        ({"mlflow": {"tracking_uri": "localhost:5000"}}, "tracking_uri: must be a URI"),
        ({"mlflow": {"tracking_uri": "sqlite:///:memory:"}}, "must name a file"),
        ({"mlflow": {"checkpoints": "some"}}, "'all', 'winner' or 'none'"),
        ({"mlflow": {"timeout": 0}}, "timeout: .* greater than 0"),
        ({"mlflow": {"gif": True, "checkpoints": "none"}}, "gif: needs the best checkpoint"),
        ({"mlflow": {"artifact_location": "ftp://me:pw@h"}}, r"no password.*ftp://\*\*\*@h"),
    ],
)
def test_bad_settings_are_named(tmp_path, section, message):
    with pytest.raises(ConfigError, match=message):
        callbacks_for(section, tmp_path)


def test_the_environment_names_the_store_and_artifacts_lie_beside_it(folder, tmp_path, monkeypatch):
    sweep = finished(tmp_path / "elsewhere")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    assert f"sqlite:///{folder}/mlflow.db" in sync(sweep)[0]
    assert not (sweep / "mlflow.db").exists()
    assert mlflow_runs(folder)["a"].files["config.json"].is_relative_to(folder / "mlartifacts")

    # The sweep remembers, whatever the working directory and the environment are by then.
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    monkeypatch.chdir(tmp_path)
    (again,) = callbacks_for(None, sweep)
    assert again.settings.tracking_uri == f"sqlite:///{folder}/mlflow.db"


def test_settings_reach_the_trackers(folder, tmp_path):
    from mlflow import MlflowClient

    mlflow = {"experiment_name": "e", "artifact_location": str(tmp_path / "x"), "tags": {"k": 1}}
    wandb = {"project": "p", "group": "g", "tags": ["t"]}
    send("mlflow", finished(folder), **mlflow)
    send("wandb", folder, **wandb)

    run = mlflow_runs(folder)["a"]
    assert (run.facts["k"], run.files["config.json"].is_relative_to(tmp_path / "x")) == ("1", True)
    assert MlflowClient(f"sqlite:///{folder}/mlflow.db").get_experiment("1").name == "e"
    run = wandb_runs(folder)["a"]
    assert (run.facts["project"], run.group, run.tags) == ("p", "g", ["t", "finished", "best"])


def test_a_password_is_not_remembered_but_taken_from_the_environment(tmp_path, monkeypatch):
    uri = "postgresql://me:hunter2@db/runs?sslmode=require&password=hunter2"
    remember(tmp_path, MLflowCallback(uri).settings)
    assert "hunter2" not in (tmp_path / "tracking.json").read_text()
    (again,) = callbacks_for(None, tmp_path)
    assert again.settings.tracking_uri == "postgresql://db/runs?sslmode=require"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    (again,) = callbacks_for(None, tmp_path)
    assert again.settings.tracking_uri == uri


def test_sync_refuses_what_it_cannot_do(tmp_path):
    with pytest.raises(ConfigError, match="holds no sweep"):
        sync(tmp_path)
    driver = Driver(tmp_path)
    with pytest.raises(ConfigError, match="still running"):
        sync(tmp_path)
    driver.close()
    (tmp_path / "tracking.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ConfigError, match=r"tracking\.json cannot be read .*format 2"):
        sync(tmp_path)


def test_a_store_of_another_version_of_mlflow_is_refused(folder):
    with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")
    with pytest.raises(ConfigError, match="out-of-date database schema"):
        MLflowCallback(f"sqlite:///{folder}/mlflow.db", folder=folder).check()


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / "notes.db").write_text("my notes")
    with pytest.raises(ConfigError, match="not a database"):
        MLflowCallback(f"sqlite:///{path}", folder=tmp_path).check()
    assert path.read_text() == "my notes"


@pytest.fixture
def wandb_online(monkeypatch):
    """W&B's server is a port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.delenv("WANDB_MODE")
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("wandb_online")
def test_wandb_without_a_key_says_so_and_logs_offline(tmp_path, capsys):
    sync(finished(tmp_path), {"wandb": True})
    assert f"W&B has no key, so its runs go to {tmp_path}/wandb" in capsys.readouterr().out
    assert_whole(wandb_runs(tmp_path), tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("wandb_online")
def test_wandb_with_a_key_and_no_server_is_refused(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("WANDB_API_KEY", key := "0123456789" * 4)
    with pytest.raises(ConfigError, match="W&B cannot be used") as refusal:
        WandbCallback(folder=tmp_path, timeout=2).check()
    assert key not in "".join([str(refusal.value), *capfd.readouterr()])
    assert not followers()
