"""RLlib's experiment files and W&B's sweep files."""

import math

import pytest

from tune_rl import ConfigError, ConfigWarning, run_sweep
from tune_rl.config.ranges import Range
from tune_rl.sweep import check_sweep
from tune_rl.sweep.file.reading import read_plan

EXPERIMENT = """\
pole:
  run: PPO
  env: CartPole-v1
  stop:
    sampler_results/episode_reward_mean: 60
    timesteps_total: 30000
    time_total_s: 900
  config:
    framework: torch
    num_rollout_workers: 0
    train_batch_size: 256
    lr: {grid_search: [0.001, 0.002]}
    model:
      fcnet_hiddens: {grid_search: [[16], [32]]}
"""
WANDB = """\
method: bayes
run_cap: 9
metric: {name: score_auc, goal: maximize}
parameters:
  lr: {distribution: log_uniform_values, min: 0.0001, max: 0.01}
  entropy_coeff: {distribution: log_uniform, min: -4, max: 0}
  num_sgd_iter: {min: 2, max: 5}
  train_batch_size: {distribution: q_uniform, min: 128, max: 512, q: 128}
  gamma: {value: 0.98}
  model:
    parameters:
      fcnet_activation: {values: [tanh, relu]}
"""
PPO = {"algorithm": "ppo", "env": "CartPole-v1"}


@pytest.fixture
def read(tmp_path):
    def read(text, **overrides):
        (tmp_path / "file.yaml").write_text(text)
        return read_plan(tmp_path / "file.yaml", overrides)

    return read


@pytest.mark.filterwarnings("error::tune_rl.ConfigWarning")
def test_an_experiment_is_the_sweep_that_does_the_same(read):
    sweep = PPO | {
        "name": "pole",
        "timesteps": 30_000,
        "stop": {"score": 60, "seconds": 900},
        "config": {"evaluation_interval": None, "num_workers": 0, "train_batch_size": 256},
        "space": {"lr": {"grid": [0.001, 0.002]}, "model.fcnet_hiddens": {"grid": [[16], [32]]}},
    }
    assert read(EXPERIMENT) == read_plan(sweep, {})
    assert read(EXPERIMENT, timesteps=5000).settings.timesteps == 5000


def test_samples_get_seeds_of_their_own_and_a_grid_may_be_of_environments():
    envs = ["CartPole-v1", "Acrobot-v1"]
    experiment = {"run": "A2C", "env": {"grid_search": envs}, "num_samples": 2, "verbose": 1}
    with pytest.warns(ConfigWarning) as notes:
        checked = check_sweep({"two": experiment | {"config": {"framework": "tf"}}})
    assert [trial["values"] for trial in checked["trials"]] == [
        {"env": env, "seed": seed} for env in envs for seed in (0, 1)
    ]
    assert [str(note.message).split()[0] for note in notes] == ["verbose", "stop", "framework"]


def test_all_of_an_experiments_problems_come_in_one_message(read):
    text = EXPERIMENT.replace("CartPole-v1", "Nowhere-v3").replace("time_total_s", "episodes_total")
    text = text.replace("framework: torch", "soft_horizon: true\n    input: /data")
    with pytest.raises(ConfigError) as error:
        read(text + "  restore: /somewhere\n")
    keys = [line.split(": ")[0] for line in str(error.value).split("yaml: ")[1].splitlines()]
    assert keys == ["restore", "stop.episodes_total", "config.soft_horizon", "config.input", "env"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPERIMENT.replace("PPO", "MARWIL"), "algorithm: there is no 'MARWIL'"),
        (EXPERIMENT + EXPERIMENT.replace("pole", "more"), "holds the experiments pole, more"),
        (EXPERIMENT.replace("sampler_results", "evaluation"), "needs config.evaluation_interval"),
        (EXPERIMENT.replace("[0.001, 0.002]", "5"), "config.lr: grid takes a list"),
        ("pole: {run: PPO, config: [1]}", "config: must hold keys"),
        ("pole: {run: PPO, stop: {timesteps_total: 5}}", "env: is required"),
        (WANDB, "is a W&B sweep file, which needs --algorithm and --env"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_file_that_cannot_be_used_says_why(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_wandb_sweep_is_searched(read):
    with pytest.warns(ConfigWarning, match="program is W&B's"):
        settings = read(WANDB + "program: train.py", **PPO).settings
    assert settings.space == {
        "lr": Range("loguniform", (1e-4, 1e-2)),
        "entropy_coeff": Range("loguniform", (math.exp(-4), 1)),
        "num_sgd_iter": Range("randint", (2, 6)),
        "train_batch_size": Range("randint", (128, 512), 128),
        "model.fcnet_activation": Range("choice", ("tanh", "relu")),
    }
    assert (settings.searcher, settings.trials, settings.config) == ("optuna", 9, {"gamma": 0.98})
    assert (settings.metric, settings.mode) == ("score_auc", "max")
    with pytest.raises(ConfigError, match=r"parameters.lr: cannot use .*normal"):
        read(WANDB.replace("log_uniform_values", "normal"), **PPO)


@pytest.mark.slow
def test_an_experiment_stops_as_it_says(local_ray, tmp_path):
    config = {"train_batch_size": 256, "lr": {"grid_search": [0.0, 0.002]}}
    stop = {"episode_reward_mean": 50, "training_iteration": 40, "timesteps_total": 1e6}
    experiment = {"run": "PPO", "env": "CartPole-v1", "stop": stop, "config": config}
    summary = run_sweep({"pole": experiment}, tmp_path, progress=False, tracking={"mlflow": False})
    assert [trial["stop_reason"] for trial in summary["trials"]] == [
        "reached the target score of 50",
        "trained for 40 iterations",
    ]
