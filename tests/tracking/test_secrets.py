"""A secret in a config reaches its environment, and nothing that is shown or shared."""

import json

import gymnasium as gym
import pytest
from click.testing import CliRunner

from tests.records.journals import Driver
from tests.tracking.readback import READERS, mlflow_runs
from tests.tracking.toys import send
from tests.trainers import same, small, weights_of
from tune_rl import ConfigError, load_policy
from tune_rl.checkpoint import evaluate_checkpoint
from tune_rl.cli import main
from tune_rl.tracking import sync

SECRET = "hunter2"
ENV = f"{__name__}:licensed"
# What a resume, `train` and `evaluate` read.
WHOLE = ("sweep.json", "journal.jsonl", "best_config.json", "best", "trials", "saved")


def licensed(api_key, feed="", mirrors=(), render_mode=None):
    if api_key != SECRET or "refusing" in feed:
        raise PermissionError(f"{api_key} is not valid")
    return gym.make("CartPole-v1", render_mode=render_mode)


def leaks(folder):
    shared = (each for each in folder.rglob("*") if each.relative_to(folder).parts[0] not in WHOLE)
    return [each for each in shared if each.is_file() and SECRET.encode() in each.read_bytes()]


@pytest.mark.parametrize("kind", ["mlflow", "wandb"])
def test_a_tracker_s_checkpoint_acts_but_has_no_secret(build, folder, monkeypatch, kind):
    monkeypatch.setenv("WANDB_DATA_DIR", str(folder / "wandb"))
    mirrors = tuple(f"https://{n}.invalid/?token={SECRET}" for n in range(20))  # stored apart
    trainer = build("ppo", env=ENV, env_config={"api_key": SECRET, "mirrors": mirrors})
    driver = Driver(folder)
    driver.start("a", trainer.config, searched=["env_config.api_key"])
    driver.journal.result("a", trainer.train())
    driver.journal.checkpoint("a", trainer.save(folder / "saved"))
    driver.end("a")
    driver.close()

    assert send(kind, folder) is None

    assert not leaks(folder)
    files = READERS[kind](folder)["a"].files
    copy = next(path for name, path in files.items() if name.endswith("manifest.json"))
    assert same(load_policy(copy).get_weights(), weights_of(trainer))
    with pytest.raises(ConfigError, match=r"^env_config.api_key: .*Give the environment yourself"):
        evaluate_checkpoint(copy)
    with pytest.warns(match="is left out"):
        assert evaluate_checkpoint(copy, 1, env="CartPole-v1")["score"] > 0
    if kind == "mlflow":
        sync(folder, {"mlflow": {"gif": True}})
        assert "best.gif" in mlflow_runs(folder)["a"].files


@pytest.mark.slow
def test_a_sweep_shows_no_secret_and_goes_on_with_it(local_ray, folder, tmp_path):
    config = small("ppo", env_config={"api_key": SECRET})
    del config["env"]
    feeds = [f"https://me:{SECRET}@{name}.invalid" for name in ("one", "two", "refusing")]
    sweep = {"algorithm": "ppo", "env": ENV, "timesteps": 64, "config": config, "max_retries": 0}
    sweep |= {"space": {"env_config.feed": {"grid": feeds}}}
    (file := tmp_path / "sweep.json").write_text(json.dumps(sweep))
    commands = [
        ["check", file],
        ["run", file, "--out", folder],
        ["extend", folder, "--top", 1],
        ["report", folder, "--csv", folder / "trials.csv"],
        ["evaluate", folder / "best"],
    ]
    for words in commands:
        done = CliRunner().invoke(main, list(map(str, words)))
        assert done.exit_code == 0, done.output
        assert SECRET not in done.output
    assert not leaks(folder)
    trials = json.loads((folder / "summary.json").read_text())["trials"]
    assert sorted(trial["timesteps_total"] for trial in trials) == [0, 64, 128]
    assert "*** is not valid" in trials[-1]["error"]
