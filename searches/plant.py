"""Three environments as engineers write them: raw units, and costs as negative rewards.

No portfolio has seen them. Each has its optimal controller, as a yardstick.
"""

import functools

import gymnasium as gym
import numpy as np


class LinearPlant(gym.Env):
    """`x' = A x + B u + noise` about a set point, at a cost of `x Q x + R u²` a step."""

    steps = 100

    def __init__(self):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.set_point.shape)
        self.action_space = gym.spaces.Box(*self.limits, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.error = 0, self.spread * self.np_random.uniform(-1, 1, len(self.spread))
        self.noises = self.noise * self.np_random.normal(size=(self.steps, len(self.noise)))
        return (self.set_point + self.error).astype(np.float32), {}

    def step(self, action):
        effort = float(action[0]) - self.holding_input
        cost = self.Q @ self.error**2 + self.R * effort**2
        self.error = self.A @ self.error + self.B * effort + self.noises[self.time]
        self.time += 1
        obs = (self.set_point + self.error).astype(np.float32)
        return obs, -cost, False, self.time == self.steps, {}

    @functools.cached_property
    def gains(self):
        """The linear-quadratic regulator's, for each step. The limits seldom bind."""
        to_go, gains = np.zeros_like(self.A), []
        for _ in range(self.steps):
            gain = self.B @ to_go @ self.A / (self.R + self.B @ to_go @ self.B)
            to_go = np.diag(self.Q) + self.A.T @ to_go @ (self.A - np.outer(self.B, gain))
            gains.append(gain)
        return gains[::-1]

    def optimal_action(self):
        return np.clip([self.holding_input - self.gains[self.time] @ self.error], *self.limits)


class Kettle(LinearPlant):
    """Holds water at 80 °C, through a heating element that lags. The input is in watts."""

    set_point, spread = np.array([80.0, 140.0]), np.array([8.0, 20.0])  # water, element
    holding_input, limits = 1200.0, (0.0, 3000.0)
    A, B = np.array([[0.95, 0.03], [0.2, 0.8]]), np.array([0.0, 0.01])
    Q, R, noise = np.array([10.0, 0.0]), 2e-4, np.array([0.4, 1.0])


class Winch(LinearPlant):
    """Brings a load to a height of 2,500 mm, in gusts. It sees mm and mm/s, and sets amperes."""

    set_point, spread = np.array([2500.0, 0.0]), np.array([400.0, 100.0])
    holding_input, limits = 12.0, (-18.0, 42.0)
    A, B = np.array([[1.0, 0.1], [0.0, 0.95]]), np.array([0.0, 4.0])
    Q, R, noise = np.array([0.001, 0.0002]), 0.2, np.array([0.0, 20.0])


class Drill(gym.Env):
    """Wear in µm spoils parts. Each shift: go on, regrind for $400, or replace for $1,000."""

    steps, worst = 100, 400
    observation_space = gym.spaces.Box(0, worst, (1,))
    action_space = gym.spaces.Discrete(3)
    prices, wear_left = (0, 400, 1000), (1.0, 0.5, 0.0)
    growth = (0, 10, 20, 50)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.wear = 0, int(self.np_random.integers(200))
        self.growths = self.np_random.choice(self.growth, self.steps).tolist()
        return np.array([self.wear], np.float32), {}

    def step(self, action):
        wear = int(self.wear * self.wear_left[action])
        self.wear, self.time = min(wear + self.growths[self.time], self.worst), self.time + 1
        cost = self.prices[action] + 0.02 * wear**2
        return np.array([self.wear], np.float32), -cost, False, self.time == self.steps, {}

    @functools.cached_property
    def choices(self):
        """By dynamic programming, for each step and wear."""
        wear = (np.arange(self.worst + 1)[:, None] * self.wear_left).astype(int)
        to_go, choices = np.zeros(self.worst + 1), []
        for _ in range(self.steps):
            later = to_go[np.minimum(wear[..., None] + self.growth, self.worst)].mean(axis=-1)
            costs = self.prices + 0.02 * wear**2 + later
            to_go = costs.min(axis=1)
            choices.append(costs.argmin(axis=1))
        return choices[::-1]

    def optimal_action(self):
        return self.choices[self.time][self.wear]
