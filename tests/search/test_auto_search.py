"""`auto_search` as a citizen of Tune."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest
from ray import tune

from tests.sweep.small import Sign
from tune_rl import PPOTrainer, load_sweep
from tune_rl.search import auto_search

pytestmark = pytest.mark.slow

CONFIG = {"env": "tests.sweep.small:Sign", "train_batch_size": 200, "sgd_minibatch_size": 50}
SCRIPT = f"""
import glob, json, os, signal, sys
import ray
from ray import tune
from tests.tune_state import has_whole_state
from tune_rl import PPOTrainer
from tune_rl.search import auto_search
from tune_rl.tracking import JournalCallback

through, folder, kill_after = sys.argv[1], sys.argv[2], int(sys.argv[3])
ray.init(address="local", num_cpus=2, include_dashboard=False)


class Log(tune.Callback):
    def on_trial_complete(self, iteration, trials, trial, **info):
        with open(folder + "/completed", "a") as file:
            print(trial.trial_id, file=file)

    def on_step_end(self, iteration, trials, **info):
        if trials and not os.path.exists(folder + "/saved.json") and has_whole_state(trials[0]):
            text = open(max(glob.glob(folder + "/s/experiment_state*"))).read()
            if text.count("TERMINATED") >= kill_after and "RUNNING" in text:
                open(folder + "/saved.json", "w").write(text)
                os.killpg(0, signal.SIGKILL)


search, config = auto_search("ppo", 4000, budget=14), {CONFIG!r}
callbacks, again = [Log(), JournalCallback()], os.path.exists(folder + "/saved.json")
if through == "run":
    place = dict(storage_path=folder, name="s", resume=again, callbacks=callbacks)
    tune.run(PPOTrainer, config=config, search_alg=search, reuse_actors=True, verbose=0, **place)
    json.dump(search.recommendation, open(folder + "/own.json", "w"))
elif again:
    tune.Tuner.restore(folder + "/s", PPOTrainer).fit()
else:
    tuning = tune.TuneConfig(search_alg=search, reuse_actors=True)
    running = tune.RunConfig(storage_path=folder, name="s", callbacks=callbacks, verbose=0)
    tune.Tuner(PPOTrainer, param_space=config, tune_config=tuning, run_config=running).fit()
"""


@pytest.mark.parametrize("through", ["run", "Tuner"])
def test_a_search_that_is_killed_comes_back_with_no_run_lost_or_repeated(tmp_path, through):
    (tmp_path / "s").mkdir()
    command = [sys.executable, "-c", SCRIPT, through, str(tmp_path), "3"]
    options = {"env": os.environ | {"TUNE_GLOBAL_CHECKPOINT_S": "0.2"}, "start_new_session": True}
    killed = subprocess.run(command, capture_output=True, text=True, **options)
    assert killed.returncode == -signal.SIGKILL, killed.stderr[-3000:]
    before = (tmp_path / "completed").read_text().split()
    state = json.loads(max(tmp_path.glob("s/experiment_state*")).read_text())
    saved = {t["trial_id"]: t["status"] for t in (json.loads(t) for t, _ in state["trial_data"])}

    resumed = subprocess.run(command, capture_output=True, text=True, **options)
    assert resumed.returncode == 0, resumed.stderr[-3000:]
    after = Counter((tmp_path / "completed").read_text().split()[len(before) :])
    assert set(after.values()) == {1}
    assert all((name in after) == (status != "TERMINATED") for name, status in saved.items())
    sweep = load_sweep(tmp_path / "s")
    assert set(sweep.trials["status"]) <= {"finished", "pruned"}
    assert 10 * 4000 < sweep.trials["timesteps_total"].sum() < 14 * 4000
    assert len(sweep.recommendation["scores"]) >= 3
    if through == "run":
        assert json.loads((tmp_path / "own.json").read_text()) == sweep.recommendation


class Watcher(tune.Callback):
    most, cpus = 0, frozenset()

    def on_step_end(self, iteration, trials, **info):
        Watcher.most = max(Watcher.most, sum(not trial.is_finished() for trial in trials))
        Watcher.cpus |= {t.placement_group_factory.required_resources["CPU"] for t in trials}


@pytest.fixture
def watcher():
    Watcher.most, Watcher.cpus = 0, frozenset()
    return Watcher()


def run(folder, watcher, search, config=CONFIG, **options):
    place = {"storage_path": str(folder), "callbacks": [watcher], "verbose": 0}
    tune.run(PPOTrainer, config=config, search_alg=search, reuse_actors=True, **place, **options)


def test_resources_are_reserved_and_one_more_trial_waits_so_that_a_cluster_grows(
    local_ray, tmp_path, watcher
):
    search = auto_search("ppo", 1000, budget=7)
    run(tmp_path, watcher, search, CONFIG | {"env": Sign}, resources_per_trial={"cpu": 2})
    assert (watcher.cpus, watcher.most) == ({2}, 2)
    assert search.recommendation["config"]["env"] is Sign


def test_a_limit_on_concurrent_trials_holds(local_ray, tmp_path, watcher):
    run(tmp_path, watcher, auto_search("ppo", 1000, budget=5, max_concurrent_trials=1))
    assert watcher.most == 1
    search = auto_search("ppo", 1000, budget=5)
    tuning = tune.TuneConfig(search_alg=search, max_concurrent_trials=1, reuse_actors=True)
    running = tune.RunConfig(storage_path=str(tmp_path), callbacks=[watcher], verbose=0)
    tune.Tuner(PPOTrainer, param_space=CONFIG, tune_config=tuning, run_config=running).fit()
    assert watcher.most == 1
    assert search.recommendation
