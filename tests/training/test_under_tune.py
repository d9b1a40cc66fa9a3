import csv
import os
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from ray import tune
from ray.tune.search import Repeater, Searcher

from tests.toys import Identity
from tests.trainers import ALGORITHMS, learner_stats, small
from tune_rl import (
    ConfigError,
    DQNTrainer,
    ModelCatalog,
    PPOTrainer,
    get_trainer,
    load_policy,
    register_env,
)
from tune_rl.checkpoint import read_manifest
from tune_rl.envs.making import EnvConfig

pytestmark = pytest.mark.usefixtures("local_ray")
slow = pytest.mark.slow


def with_tune_run(trainable, config, folder, **options):
    return tune.run(
        trainable,
        config=config,
        stop={"timesteps_total": 128},
        storage_path=str(folder),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        reuse_actors=True,
        verbose=0,
        **options,
    )


def with_tuner(trainable, config, folder):
    run_config = tune.RunConfig(
        stop={"timesteps_total": 128},
        storage_path=str(folder),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    reuse = tune.TuneConfig(reuse_actors=True)
    return tune.Tuner(trainable, param_space=config, run_config=run_config, tune_config=reuse).fit()


def cases():
    """With workers a trial takes both cores, so the second trial reuses the first one's actor.

    `test_searches.py` runs each algorithm but IMPALA without workers.
    """
    for index, algorithm in enumerate(ALGORITHMS):
        run = with_tuner if index % 2 else with_tune_run
        workers = 2 if algorithm in ("apex", "ppo") else 1
        yield pytest.param(algorithm, workers, run, marks=() if algorithm == "apex" else slow)
    yield pytest.param("impala", 0, with_tune_run, marks=slow)


@pytest.mark.parametrize(("algorithm", "workers", "run"), list(cases()))
def test_a_sweep_applies_each_trial_s_values(tmp_path, algorithm, workers, run):
    config = small(algorithm, num_workers=workers, lr=tune.grid_search([0.001, 0.002]))
    outcome = run(get_trainer(algorithm), config | {"evaluation_interval": 2}, tmp_path)
    trials = outcome.trials if run is with_tune_run else list(outcome)
    results = [getattr(trial, "last_result", None) or trial.metrics for trial in trials]
    assert sorted(learner_stats(result)["cur_lr"] for result in results) == [0.001, 0.002]
    assert {(r["timesteps_total"], r["num_healthy_workers"]) for r in results} == {(128, workers)}
    assert load_policy(trials[0].checkpoint).compute_single_action([0] * 4) in (0, 1)
    with (Path(trials[0].path) / "progress.csv").open() as file:
        assert all(row["evaluation/episode_reward_mean"] for row in csv.DictReader(file))


@pytest.mark.parametrize("how", ["gymnasium", pytest.param("ours", marks=slow)])
def test_what_only_the_driver_registered_trains_on_remote_workers(tmp_path, how):
    class Local(Identity):  # defined here, so no worker can import it
        def __init__(self):
            super().__init__(EnvConfig())

    config, trainable = small("ppo", env="Local-v0", num_workers=1), PPOTrainer
    if how == "gymnasium":
        gym.register("Local-v0", Local)
    else:
        from tests.toy_models import TinyModel

        register_env("local", Local)
        ModelCatalog.register_custom_model("local", type("LocalModel", (TinyModel,), {}))
        config |= {"env": "local", "model": {"custom_model": "local"}}
        trainable = tune.with_resources(PPOTrainer, tune.PlacementGroupFactory([{"CPU": 1}] * 2))
    [trial] = with_tune_run(trainable, config, tmp_path).trials
    assert trial.last_result["episode_len_mean"] == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_workers": 2, "num_cpus_per_worker": 4}, "needs 9 CPUs, but the cluster has 2"),
        ({"num_gpus": 64}, r"needs 64 GPUs, but the cluster has \d"),
    ],
)
def test_an_impossible_request_fails_with_needed_and_available(tmp_path, changes, message):
    config = small("ppo", sgd_minibatch_size=64, train_batch_size=64, **changes)
    with pytest.raises(ConfigError, match=message):
        PPOTrainer(config=config)
    [trial] = with_tune_run(PPOTrainer, config, tmp_path, raise_on_failed_trial=False).trials
    assert trial.status == "ERROR"
    assert re.search(message, str(trial.get_error()))


@slow
def test_the_defaults_fit_two_cpus_and_a_bad_trial_fails_alone(tmp_path):
    config = {"env": "CartPole-v1", "timesteps_per_iteration": 150}
    config["gamma"] = tune.grid_search([2, 0.9])
    analysis = with_tune_run(get_trainer("apex"), config, tmp_path, raise_on_failed_trial=False)
    assert [trial.status for trial in analysis.trials] == ["ERROR", "TERMINATED"]
    assert analysis.trials[1].last_result["num_healthy_workers"] == 3


@slow
def test_rays_own_pbt_applies_its_mutations(tmp_path):
    applied = []

    class Watch(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            applied.append((learner_stats(result)["cur_lr"], result["config"]["lr"]))

    rates = tune.loguniform(1e-4, 1e-2)
    scheduler = tune.schedulers.PopulationBasedTraining(
        "training_iteration", "score", "max", 1, hyperparam_mutations={"lr": rates}, synch=True
    )
    config = small("dqn", lr=rates, seed=tune.grid_search([1, 2, 3]), timesteps_per_iteration=16)
    with_tune_run(DQNTrainer, config, tmp_path, scheduler=scheduler, callbacks=[Watch()])
    assert all(used == asked for used, asked in applied)
    assert len(set(applied)) > 3


class Prices(gym.Env):
    """Pays the sum of its prices, times a scale."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, prices, scale=1):
        self.pay = scale * prices.sum()

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


@slow
def test_with_parameters_gives_each_trial_the_data_and_results_leave_it_out(tmp_path):
    trainable = tune.with_parameters(PPOTrainer, env=Prices, env_config={"prices": np.ones(1000)})
    config = small("ppo", env_config={"scale": tune.grid_search([1, 2])})
    del config["env"]
    trials = with_tune_run(trainable, config, tmp_path, max_concurrent_trials=1).trials
    assert [trial.last_result["score"] for trial in trials] == [1000, 2000]
    assert trials[1].last_result["config"]["env_config"] == {"scale": 2}


def test_a_parameter_that_is_no_key_says_how_to_pass_it():
    with pytest.raises(ConfigError, match=r"not prices.*env_config=\{'prices': \.\.\.\}"):
        tune.with_parameters(PPOTrainer, prices=[1])(config=small("ppo"))


class OneConfig(Searcher):
    def suggest(self, trial_id):
        return {"lr": 0.001}

    def on_trial_complete(self, trial_id, result=None, error=False):
        pass

    def save(self, checkpoint_path):
        Path(checkpoint_path).touch()


@slow
def test_each_of_a_repeater_s_trials_has_seeds_of_its_own(tmp_path):
    repeater = Repeater(OneConfig(metric="score", mode="max"), repeat=2)
    config, options = small("ppo", seed=5, num_seeds=2), {"search_alg": repeater, "num_samples": 2}
    trials = with_tune_run(PPOTrainer, config, tmp_path, **options).trials
    seeds = [[run["seed"] for run in read_manifest(each.checkpoint)["runs"]] for each in trials]
    assert seeds == [[5, 6], [7, 8]]


class Cursed(gym.Env):
    """The first scenario that its training, or its evaluation, ever draws ends the process."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.note = Path(config["note"])
        self.is_exposed = config.in_evaluation == config["in_evaluation"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.scenario = str(self.np_random.integers(10**9))
        return 0, {}

    def step(self, action):
        if self.is_exposed and not self.note.exists():
            self.note.write_text(self.scenario)
        if self.is_exposed and self.note.read_text() == self.scenario:
            os._exit(1)
        return 0, 0.0, True, False, {}


@slow
@pytest.mark.parametrize("in_evaluation", [False, True])
def test_a_retry_draws_other_episodes(tmp_path, in_evaluation):
    env_config = {"note": str(tmp_path / "scenario"), "in_evaluation": in_evaluation}
    config = small("ppo", env=Cursed, env_config=env_config, env_processes=False)
    [trial] = with_tune_run(PPOTrainer, config, tmp_path, max_failures=1).trials
    assert (trial.status, trial.num_failures) == ("TERMINATED", 1)
