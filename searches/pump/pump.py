"""An environment that reads a table, reports a cost and draws itself, and a rule to beat."""

import gymnasium as gym
import numpy as np

CAPACITY = 1000  # litres
PUMPED = 150  # litres in an hour


class Pump(gym.Env):
    """Fill a tank when power is cheap. A day costs its power, and 1 for each litre lacking."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, np.array([CAPACITY, 24], np.float32))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, table: str, render_mode: str | None = None) -> None:
        self.prices, self.demands = np.loadtxt(table, delimiter=",", skiprows=1, unpack=True)
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.litres, self.hour = self.np_random.uniform(100, 500), 0
        return np.array([self.litres, self.hour], np.float32), {}

    def step(self, action: int) -> tuple:
        used = self.demands[self.hour] * self.np_random.uniform(0.8, 1.2)
        litres = self.litres + PUMPED * action - used
        cost = self.prices[self.hour] * action + max(-litres, 0)
        self.litres, self.hour = np.clip(litres, 0, CAPACITY), self.hour + 1
        obs = np.array([self.litres, self.hour], np.float32)
        return obs, -cost, self.hour == 24, False, {"spilled": max(litres - CAPACITY, 0)}

    def render(self) -> np.ndarray:
        picture = np.full((100, 60, 3), 255, np.uint8)
        picture[100 - round(100 * self.litres / CAPACITY) :] = (40, 110, 200)
        return picture


def float_switch(obs: np.ndarray) -> int:
    return int(obs[0] < 300)
