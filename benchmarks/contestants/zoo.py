"""Trains the best trial of an RL Zoo study again, and prints its mean return.

python zoo.py STORAGE ALGORITHM ENV STEPS SEED EPISODES
"""

import argparse
import json
import sys
import tempfile

import gymnasium as gym
import torch
from rl_zoo3.exp_manager import ExperimentManager


def trained(storage: str, algorithm: str, env: str, steps: int, seed: int):
    with tempfile.TemporaryDirectory() as logs:
        options = {"n_timesteps": steps, "seed": seed, "eval_freq": -1, "log_interval": -1}
        manager = ExperimentManager(argparse.Namespace(), algorithm, env, logs, **options)
        # Not by `--trial-id`, which ignores trial 0.
        manager.custom_hyperparams = manager.load_trial(storage, "zoo")
        model, _ = manager.setup_experiment()
        manager.learn(model)
    return model


def mean_return(model, env_name: str, seed: int, episodes: int) -> float:
    """On the starts that study.py gives to tune_rl's policies."""
    env, scaler, total = gym.make(env_name), model.get_vec_normalize_env(), 0.0
    for episode in range(episodes):
        obs, over = env.reset(seed=seed * episodes + episode)[0], False
        while not over:
            seen = scaler.normalize_obs(obs) if scaler else obs
            obs, reward, *ends, _ = env.step(model.predict(seen, deterministic=True)[0])
            total, over = total + float(reward), any(ends)
    return total / episodes


if __name__ == "__main__":
    torch.set_num_threads(1)
    storage, algorithm, env = sys.argv[1:4]
    steps, seed, episodes = map(int, sys.argv[4:])
    model = trained(storage, algorithm, env, steps, seed)
    print(json.dumps({"score": mean_return(model, env, seed, episodes)}))
