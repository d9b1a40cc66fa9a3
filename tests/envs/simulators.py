"""Simulators with state outside their objects. Kept light, since their processes import this."""

import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import ClassVar

import gymnasium as gym
import numpy as np


@dataclass(frozen=True)
class Prices:
    step: float = 0.0


BONUS, PRICES, TABLE = 0.0, Prices(), None
WORLD = {"steps": 0, "wind": 0.0}
_started_in, _is_started = [], False


class Quiet(gym.Env):
    """Shows nothing, and pays `total()` at its last step."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)
    length = 4

    def total(self):
        return 1.0

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        is_over = self.time == self.length
        return np.zeros(1, np.float32), self.total() if is_over else 0.0, is_over, False, {}


class Orders(Quiet):
    """All copies write into one list, which only the last reward shows. Alone, it pays `length`."""

    orders: ClassVar = []

    def __init__(self, length=40, noise=0.0, wait_s=0.0):
        self.length, self.noise, self.wait_s = length, noise, wait_s

    def reset(self, **options):
        self.orders.clear()
        return super().reset(**options)

    def step(self, action):
        time.sleep(self.wait_s)
        self.orders.append(action)
        obs, *rest = super().step(action)
        return obs + self.noise * np.random.default_rng().random(1, np.float32), *rest

    def total(self):
        return float(len(self.orders))


class OwnOrders(Orders):
    def reset(self, **options):
        self.orders = []
        return super().reset(**options)


class Windy(Quiet):
    """Its engine must be started once in each process. It pays all of the module's settings."""

    level = 0.0

    def __init__(self):
        global _is_started
        if not _is_started:
            _started_in.append(os.getpid())
            _is_started = True

    def reset(self, **options):
        assert os.getpid() in _started_in, "the engine is not running"
        WORLD["steps"] = 0
        return super().reset(**options)

    def step(self, action):
        WORLD["steps"] += 1
        return super().step(action)

    def total(self):
        table = 0 if TABLE is None else TABLE.sum()
        return WORLD["steps"] + WORLD["wind"] + BONUS + PRICES.step + self.level + table


class Engine:
    def __init__(self, gains):
        self.power, self.gains = 0.0, gains


class Adjustable(Quiet):
    def __init__(self, config):
        self._bonus, self.level, self.gains = 0.0, float(config.vector_index), np.zeros(2)
        self.engine, self.weights = Engine(self.gains), {"speed": [0.0]}
        self.motor = self.engine

    def total(self):
        parts = (self._bonus, self.level, self.motor.power, *self.motor.gains)
        return sum(parts) + self.weights["speed"][0]


class WithConsole(Quiet):
    def __init__(self):
        self.console = subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"])

    def total(self):
        return self.console.wait() + 1.0


class CrashesBesideItsChild(Quiet):
    def __init__(self, pid_file):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        child.start()
        pid_file.write_text(str(child.pid))

    def total(self):
        os._exit(7)
