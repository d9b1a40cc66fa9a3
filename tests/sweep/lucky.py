"""A task on which the config that wins the search's seed loses on every other."""

import os

import gymnasium as gym
import numpy as np


class Lucky(gym.Env):
    """Pays `env_config["pay"]` a step, and 100 more if that is 2 and the file `luck` exists."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, config):
        is_lucky = config.get("pay") == 2 and os.path.exists(config["luck"])
        self.pay = config.get("pay", 1) + 100 * is_lucky

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.pay + self.np_random.uniform(0, 0.1), True, False, {}
