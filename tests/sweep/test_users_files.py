"""A user's own file and data, from the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sweep.small import small_sweep
from tune_rl import ConfigError, run_sweep
from tune_rl.records.reader import read_journal

SHOP = """
import functools, sqlite3
import gymnasium as gym
import numpy as np
from helpers.prices import price

CONNECTION = sqlite3.connect(":memory:")  # which cannot be pickled


class Shop(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, table, greed, bonus):
        self.pay, self.greed = price(table) * greed + bonus[0], greed

    @functools.cache
    def shown(self):
        return np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.shown(), {}

    def step(self, action):
        return self.shown(), self.pay, True, False, {"cost": self.greed}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def rule(obs):
    return 0
"""
SWEEP = """
algorithm: ppo
env: shop:Shop
timesteps: 64
tracking: {mlflow: false}
constraints: {cost: {max: 2}}
config:
  train_batch_size: 64
  info_keys: [cost]
  env_config: {table: data/price.txt, bonus: {0: 100}, greed: 1}
space: {lr: {grid: [0.001]}}
"""
# It stands in for the network, and notes each process that it is in and what that asked for.
NO_NETWORK = """
import os, sys

def note(line):
    with open(os.environ["NETWORK_LOG"], "a") as log:
        print(line, file=log)

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        place = arguments[1] if event == "socket.connect" else arguments
        host = place[0] if isinstance(place, tuple) else "127.0.0.1"
        if host not in ("127.0.0.1", "localhost", "::1", os.uname().nodename, None):
            note(f"asked {host}")
            raise ConnectionRefusedError(host)

sys.addaudithook(refuse)
note(f"loaded {sys.orig_argv[1:4]}")
"""


def tune_rl(folder, *words, status=0, environment=None):
    command = [Path(sys.executable).with_name("tune-rl"), *map(str, words)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr[-2000:]
    return done.stdout + done.stderr


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture
def project(tmp_path):
    files = {
        "shop.py": SHOP,
        "helpers/prices.py": "def price(path):\n    return float(open(path).read())\n",
        "data/price.txt": "7",
        "sweep.yaml": SWEEP,
    }
    for name, text in files.items():
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "project"


@pytest.mark.slow
def test_a_file_with_its_data_from_sweep_to_policy(project, tmp_path):
    greeds = SWEEP.replace(", greed: 1", "").replace("lr: {grid: [0.001]}", "env_config.greed: X")
    greeds = greeds.replace("  info_keys", "  evaluation_config: {training_only: []}\n  info_keys")
    (project / "sweep.yaml").write_text(greeds.replace("X", "{grid: [1, 2, 3]}"))
    tune_rl(project, "run", "sweep.yaml", "--out", out := tmp_path / "out")
    advice = summary(out)["recommendation"]
    assert (advice["score"], advice["policy_score"]) == (114, 114)
    assert advice["constraints"] == [{"metric": "cost", "mean": 2, "met": True}]

    tune_rl(tmp_path, "train", "out", "--out", "final")
    assert summary(tmp_path / "final")["best"]["score"] == 114
    said = tune_rl(project, "evaluate", out, "--baseline", "shop:rule", "--video", "shop.gif")
    assert "+0.00 (+0.00 to +0.00, at 95%). They are tied." in said
    assert (project / "shop.gif").exists()

    helper = project / "helpers" / "prices.py"
    helper.write_text((original := helper.read_text()).replace("return", "return 2 *"))
    said = tune_rl(tmp_path, "extend", "out", "--top", 1, status=2)
    assert "prices.py has changed since the sweep began" in said
    helper.write_bytes(original.replace("\n", "\r\n").encode())
    moved = shutil.move(project, tmp_path / "moved")
    assert "give its place as --import" in tune_rl(moved, "extend", out, status=2)
    tune_rl(moved, "extend", out, "--top", 1, "--import", "shop.py")
    assert (summary(out)["best"]["timesteps_total"], summary(out)["best"]["score"]) == (128, 114)


@pytest.mark.slow
def test_nothing_leaves_the_machine_and_the_home_stays_as_it_was(project, tmp_path):
    (home := tmp_path / "home").mkdir()
    (stub := tmp_path / "stub").mkdir()
    (stub / "sitecustomize.py").write_text(NO_NETWORK)
    quieting = ("RAY_USAGE", "RAY_AUTH", "MLFLOW_", "WANDB_ERROR", "PYTEST_", "CI", "DO_NOT_TRACK")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(quieting)}
    log = tmp_path / "network.log"
    environment |= {"HOME": str(home), "PYTHONPATH": str(stub), "NETWORK_LOG": str(log)}

    # The stub does catch what Ray would ask.
    ask = "from ray._common.usage.usage_lib import *; get_cluster_config_to_report('absent')"
    subprocess.run([sys.executable, "-c", ask], env=environment, check=True)
    assert "asked" in log.read_text()
    log.unlink()

    (project / "sweep.yaml").write_text(SWEEP.replace("mlflow: false", "mlflow: true"))
    check = f"import os\nassert os.path.expanduser('~') == {str(home)!r}\n"
    (project / "shop.py").write_text(check + SHOP)
    tune_rl(project, "run", "sweep.yaml", "--out", "out", environment=environment)
    noted = log.read_text()
    assert "dashboard.py" in noted
    assert "follower" in noted
    assert "asked" not in noted
    assert list(home.iterdir()) == []


@pytest.mark.slow
def test_more_trials_than_cores_run_at_once(local_ray, tmp_path):
    sweep = small_sweep(env="tests.sweep.small:Gathering", trials=4, max_concurrent_trials=4)
    sweep["config"] |= {"env_config": {"gather_in": str(tmp_path)}, "worker_timeout_s": 120}
    run_sweep(sweep | {"max_retries": 0}, tmp_path / "out", progress=False)
    assert [t.status for t in read_journal(tmp_path / "out").trials.values()] == ["finished"] * 4


@pytest.mark.slow
def test_an_endless_episode_ends_the_sweep_instead_of_its_best_trials(local_ray, tmp_path):
    with pytest.raises(ConfigError, match="set horizon"):
        run_sweep(small_sweep({"env_config": {"length": -1}}, trials=1), tmp_path, progress=False)


def test_importing_needs_no_signal_that_windows_lacks():
    code = "import signal, ray.tune; del signal.SIGHUP, signal.pthread_sigmask\n"
    code += "import tune_rl.cli, tune_rl.sweep.running, tune_rl._ray.worker_hook as hook\n"
    subprocess.run([sys.executable, "-c", f"{code}hook.set_up()"], check=True)
