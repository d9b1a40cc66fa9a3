"""AgileRL's evolutionary tuning: `python agile.py ENV STEPS SEED EPISODES EPISODES_SEED`.

The settings are those of its own configs for DQN and TD3. Those evolve after every 10,000 steps of
each agent, which is more than these runs have, so here they do so five times. Its evaluations are
not counted in STEPS. Prints the best agent's mean return.
"""

import json
import random
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from agilerl import LocalTrainer

AGENTS, GENERATIONS, ENVS = 4, 5, 16
CHANCES = {"no_mut": 0.4, "arch_mut": 0.2, "new_layer": 0.2, "params_mut": 0.2, "rl_hp_mut": 0.2}
RATES, BATCHES = {"min": 1e-4, "max": 0.01}, {"min": 8, "max": 512}
DQN = {
    "algorithm": {"name": "DQN", "batch_size": 128, "lr": 6.3e-4, "learn_step": 4, "tau": 0.001},
    "mutation": {
        "probabilities": CHANCES | {"act_mut": 0.2},
        "rl_hp_selection": {
            "lr": {"min": 6.25e-5, "max": 0.01},
            "batch_size": BATCHES,
            "learn_step": {"min": 1, "max": 10},
        },
    },
    "network": {
        "latent_dim": 128,
        "encoder_config": {"hidden_size": [256]},
        "head_config": {"hidden_size": [256]},
    },
    "training": {"eps_start": 1.0, "eps_end": 0.1, "eps_decay": 0.99},
}
TD3 = {
    "algorithm": {
        "name": "TD3",
        "batch_size": 128,
        "lr_actor": 1e-4,
        "lr_critic": 1e-3,
        "learn_step": 1,
        "tau": 0.005,
    },
    "mutation": {
        "probabilities": CHANCES | {"act_mut": 0.0},
        "rl_hp_selection": {
            "lr_actor": RATES,
            "lr_critic": RATES,
            "batch_size": BATCHES,
            "learn_step": {"min": 1, "max": 16},
        },
    },
    "network": {"encoder_config": {"hidden_size": [64]}, "head_config": {"hidden_size": [64]}},
    "training": {"learning_delay": 1000},
}


def best_agent(env: gym.Env, steps: int, seed: int):
    own = DQN if isinstance(env.action_space, gym.spaces.Discrete) else TD3
    generation = steps // (AGENTS * GENERATIONS * ENVS) * ENVS
    lengths = {"pop_size": AGENTS, "evo_steps": generation, "max_steps": GENERATIONS * generation}
    manifest = own | {
        "environment": {"name": env.spec.id, "num_envs": ENVS, "sync": True},
        "mutation": own["mutation"] | {"mutation_sd": 0.1, "rand_seed": seed},
        "replay_buffer": {"max_size": 100_000},
        "selection_strategy": {"tournament_size": 2, "elitism": True},
        "training": own["training"] | lengths,
    }
    trainer = LocalTrainer.from_manifest(manifest)
    agents, _ = trainer.train(verbose=False)
    # It mutates them once more after their last evaluation, so that one is out of date.
    envs = gym.make_vec(env.spec.id, ENVS, vectorization_mode="sync")
    return max(agents, key=lambda agent: agent.test(envs, loop=1))


def mean_return(agent, env: gym.Env, episodes: int, seed: int) -> float:
    agent.set_training_mode(False)
    greedy = {} if isinstance(env.action_space, gym.spaces.Discrete) else {"training": False}
    total = 0.0
    for episode in range(episodes):
        (obs, _), over = env.reset(seed=seed * episodes + episode), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(agent.get_action(obs, **greedy)[0])
            total, over = total + float(reward), terminated or truncated
    return total / episodes


if __name__ == "__main__":
    name, steps, seed, episodes, episodes_seed = sys.argv[1], *map(int, sys.argv[2:])
    for seed_all in (random.seed, np.random.seed, torch.manual_seed):
        seed_all(seed)
    started = time.perf_counter()
    agent = best_agent(gym.make(name), steps, seed)
    seconds = time.perf_counter() - started
    score = mean_return(agent, gym.make(name), episodes, episodes_seed)
    print(json.dumps({"score": score, "seconds": seconds}))
