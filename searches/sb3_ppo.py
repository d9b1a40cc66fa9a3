"""Stable-Baselines3's PPO as a training function. Needs `pip install stable-baselines3`."""

import tempfile
from pathlib import Path

import torch
from ray import tune
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def train(config):
    torch.set_num_threads(1)
    settings = dict(config)
    env_id, steps = settings.pop("env"), settings.pop("timesteps")
    env = make_vec_env(env_id, n_envs=4)
    evaluation_env = make_vec_env(env_id, seed=settings["seed"] + 10_000)
    if checkpoint := tune.get_checkpoint():  # the sweep was resumed
        with checkpoint.as_directory() as folder:
            model = PPO.load(Path(folder, "model.zip"), env, device="cpu")
    else:
        model = PPO("MlpPolicy", env, device="cpu", **settings)

    while model.num_timesteps < steps:
        model.learn(min(steps // 10, steps - model.num_timesteps), reset_num_timesteps=False)
        score, _ = evaluate_policy(model, evaluation_env, n_eval_episodes=5)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.zip"))
            tune.report(
                {"score": score, "timesteps_total": model.num_timesteps},
                checkpoint=tune.Checkpoint.from_directory(folder),
            )
