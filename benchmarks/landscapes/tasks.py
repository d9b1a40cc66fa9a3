"""The tasks that defaults and portfolios are chosen on. The search is measured on others."""

import functools
import random
from collections.abc import Callable
from typing import NamedTuple

import gymnasium as gym
import mazes
import numpy as np
import plants
from buggy import Buggy


class Distorted(gym.Wrapper):
    """Observations in other units; rewards scaled, noisy, or paid only every `delay` steps."""

    def __init__(self, env, units=1.0, scale=1.0, noise=0.0, delay=1):
        super().__init__(env)
        size = env.observation_space.shape
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, size)
        self.factors = (units ** np.linspace(1, -0.3, size[0])).astype(np.float32)
        self.shifts = 2 * (self.factors - 1)
        self.scale, self.noise, self.delay = scale, noise, delay
        self.random = random.Random(0)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.random.seed(seed)
        self.owed, self.steps = 0.0, 0
        return self.env.reset(seed=seed)[0] * self.factors + self.shifts, {}

    def step(self, action):
        obs, reward, terminated, truncated, _ = self.env.step(action)
        self.owed += self.scale * (reward + self.random.gauss(0, self.noise))
        self.steps += 1
        paid = 0.0
        if terminated or truncated or self.steps % self.delay == 0:
            paid, self.owed = self.owed, 0.0
        return obs * self.factors + self.shifts, paid, terminated, truncated, {}


class Task(NamedTuple):
    make: Callable[[bool], gym.Env]  # takes whether actions must be discrete
    steps: int
    discrete: bool = False  # also for algorithms that take Box actions


def distorted(make, **changes):
    return lambda discrete: Distorted(make(discrete), **changes)


def registered(name, discrete):
    return gym.make(name, disable_env_checker=True)


cartpole = functools.partial(registered, "CartPole-v1")

TASKS = {
    "swing_up": Task(plants.SwingUp, 70_000),
    "docking": Task(plants.Docking, 70_000, discrete=True),
    "warehouse": Task(plants.Warehouse, 40_000),
    "bell": Task(plants.Bell, 50_000, discrete=True),
    "drone_raw": Task(distorted(plants.Drone, units=300, scale=50), 70_000),
    "beam_delayed": Task(distorted(plants.Beam, delay=10), 50_000, discrete=True),
    "building": Task(plants.Building, 40_000),
    "cartpole_noisy": Task(distorted(cartpole, noise=2.0), 20_000),
    "arm": Task(plants.Arm, 50_000),
    "battery": Task(plants.Battery, 40_000),
    "junction": Task(plants.Junction, 30_000, discrete=True),
    "beacon": Task(plants.Beacon, 30_000, discrete=True),
    # The next four take hundreds of steps to repay an action, and so need a high gamma.
    "tram": Task(plants.Tram, 120_000, discrete=True),
    "fishery": Task(plants.Fishery, 100_000),
    "crane": Task(plants.Crane, 120_000, discrete=True),
    "orchard": Task(plants.Orchard, 100_000, discrete=True),
    "racer": Task(plants.Racer, 50_000),
    "frozen_lake": Task(functools.partial(registered, "FrozenLake-v1"), 20_000),
    "rudder": Task(plants.Rudder, 60_000),
    "barge": Task(plants.Barge, 60_000),
    "glider": Task(plants.Glider, 100_000),
    "corridor": Task(mazes.Corridor, 60_000, discrete=True),
    "rooms": Task(mazes.Rooms, 100_000, discrete=True),
    "vault": Task(mazes.Vault, 80_000, discrete=True),
    "ramp": Task(mazes.Ramp, 60_000, discrete=True),
    "canyon": Task(mazes.Canyon, 80_000, discrete=True),
    "ferry": Task(mazes.Ferry, 80_000, discrete=True),
    "ledge": Task(mazes.Ledge, 40_000, discrete=True),
    "buggy": Task(Buggy, 80_000),
    "reacher": Task(functools.partial(registered, "Reacher-v5"), 60_000),
    "double_pole": Task(functools.partial(registered, "InvertedDoublePendulum-v5"), 60_000),
    "cheetah": Task(functools.partial(registered, "HalfCheetah-v5"), 120_000),
    "walker": Task(functools.partial(registered, "Walker2d-v5"), 100_000),
}


def minatar(game, discrete):
    from minatar.gym import BaseEnv

    return gym.wrappers.TimeLimit(BaseEnv(game, use_minimal_action_set=True), 2500)


# Freeway and Seaquest are left out, to measure the search on.
GRID_TASKS = {
    game: Task(functools.partial(minatar, game), 400_000, discrete=True)
    for game in ("asterix", "breakout", "space_invaders")
}
