"""Plain rules for six tasks, as an engineer might have them, and three tasks with other physics."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic


def mountain_car(obs):
    return 2 if obs[1] >= 0 else 0


def continuous_car(obs):
    return 1.0 if obs[1] >= 0 else -1.0


def lander(obs):
    """Gymnasium's own."""
    env = SimpleNamespace(continuous=False)
    env.unwrapped = env
    return heuristic(env, obs)


def acrobot(obs):
    return 2 if obs[5] >= 0 else 0


def thermostat(obs):
    return 2400.0 if obs[0] < 80 else 0.0


def drill(obs):
    return 2 if obs[0] > 150 else 0


def random_score(env: gym.Env, episodes: int) -> float:
    env.action_space.seed(0)
    return (
        float(np.sum(logged(env, lambda _: env.action_space.sample(), episodes)["rewards"]))
        / episodes
    )


def logged(env: gym.Env, rule, episodes: int) -> dict[str, np.ndarray]:
    rows = []
    for episode in range(episodes):
        obs, is_over = env.reset(seed=episode)[0], False
        while not is_over:
            action = np.reshape(rule(obs), env.action_space.shape)[()]
            new_obs, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, reward, terminated, truncated))
            obs, is_over = new_obs, terminated or truncated
    names = ("obs", "actions", "rewards", "terminateds", "truncateds")
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def windy_lander():
    return gym.make("LunarLander-v3", gravity=-8.0, enable_wind=True, wind_power=8.0)


def heavy_acrobot():
    env = gym.make("Acrobot-v1")
    env.unwrapped.LINK_MASS_2 = 1.5
    return env


def heavy_pendulum():
    return gym.make("Pendulum-v1", g=13.0)
