"""A task in raw units that no portfolio has seen."""

import gymnasium as gym
import numpy as np


class Fleet(gym.Env):
    """Each minute it stops a server, starts one, or does neither. Rewards are in cents.

    It sees the requests that arrive in a minute, and its number of servers.
    """

    minutes, most_servers, served_by_one = 100, 20, 600
    usual_requests = 6000.0
    server_cost, refusal_cost = 5.0, 0.04
    observation_space = gym.spaces.Box(0, np.inf, (2,))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.minute, self.requests = 0, self.usual_requests
        self.servers = int(self.np_random.integers(self.most_servers))
        return np.array([self.requests, self.servers], np.float32), {}

    def step(self, action):
        self.minute += 1
        self.servers = min(max(self.servers + int(action) - 1, 0), self.most_servers)
        drift = 0.03 * (self.usual_requests - self.requests)
        self.requests = max(self.requests + drift + self.np_random.normal(0, 500), 0)
        refused = max(self.requests - self.served_by_one * self.servers, 0)
        cost = self.server_cost * self.servers + self.refusal_cost * refused
        obs = np.array([self.requests, self.servers], np.float32)
        return obs, -cost, False, self.minute == self.minutes, {}
