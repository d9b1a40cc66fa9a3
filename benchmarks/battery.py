"""A task in raw units that no portfolio has seen."""

import gymnasium as gym
import numpy as np


class Battery(gym.Env):
    """Trades electricity by the hour. It sees its charge in kWh and the price in $ per MWh."""

    hours, capacity, power, efficiency = 96, 2000.0, 250.0, 0.9
    mean_price = 60.0
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Discrete(3)  # sell, wait or buy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.charge, self.price = 0, 0.0, self.mean_price
        return np.array([self.charge, self.price], np.float32), {}

    def step(self, action):
        bought = np.clip((action - 1) * self.power, -self.charge, self.capacity - self.charge)
        metered = bought if bought > 0 else self.efficiency * bought
        earned = -metered * self.price / 1000
        self.hour, self.charge = self.hour + 1, self.charge + bought
        self.price += 0.2 * (self.mean_price - self.price) + self.np_random.normal(0, 15)
        obs = np.array([self.charge, self.price], np.float32)
        return obs, float(earned), False, self.hour == self.hours, {}
