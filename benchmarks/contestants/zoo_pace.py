"""How long RL Zoo's PPO config would train for its million steps, from a few of its batches.

python zoo_pace.py LIBRARY ENV
"""

import importlib
import json
import sys
import time

import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

STEPS, TIMED_S = 1_000_000, 10
# What sets the speed: environments, steps in each, minibatch, epochs, width and normalisation.
CONFIGS = {
    "LunarLander-v3": (16, 1024, 64, 4, 64, False),
    "Hopper-v5": (1, 512, 32, 5, 256, True),
    "HalfCheetah-v5": (1, 512, 64, 20, 256, True),
}


def seconds(library: str, env_name: str) -> float:
    count, steps, rows, epochs, width, is_normalised = CONFIGS[env_name]
    envs = make_vec_env(env_name, n_envs=count)
    options = {"n_steps": steps, "batch_size": rows, "n_epochs": epochs}
    options["policy_kwargs"] = {"net_arch": [width, width]}
    model = importlib.import_module(library).PPO(
        "MlpPolicy", VecNormalize(envs) if is_normalised else envs, **options
    )
    model.learn(1)  # SBX compiles here
    first, started = model.num_timesteps, time.perf_counter()
    while time.perf_counter() - started < TIMED_S:
        model.learn(1, reset_num_timesteps=False)
    return STEPS * (time.perf_counter() - started) / (model.num_timesteps - first)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps({"training_s": seconds(*sys.argv[1:])}))
