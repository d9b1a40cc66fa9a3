"""An environment whose parts a test replaces one at a time."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode


class Plain(gym.Env):
    """Shows `observe()`, and pays `pay(action)` for `length` steps."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    length = 1

    def observe(self):
        return np.zeros(2, np.float32)

    def pay(self, action):
        return 1.0

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.pay(action), self.time >= self.length, False, self.info()


def plain(**members):
    return type("Own", (Plain,), members)


def vector(kind, mode=AutoresetMode.NEXT_STEP):
    return lambda config: gym.vector.SyncVectorEnv([kind] * config.num_envs, autoreset_mode=mode)
