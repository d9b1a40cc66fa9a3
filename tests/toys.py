"""Tiny environments whose right answers are known."""

import copy
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tune_rl import MultiAgentEnv


class Identity(gym.Env):
    """Pays 1 for repeating the observation, for 10 steps."""

    def __init__(self, config):
        self.observation_space = self.action_space = spaces.Discrete(config.get("choices", 3))
        slow = config.get("slow_worker", config.worker_index) == config.worker_index
        self.delay = config.get("delay", 0) * (config.get("slowdown", 1) if slow else 1)
        self.observations_seen, self.actions_seen = [], []

    def _draw(self):
        self.shown = int(self.np_random.integers(self.action_space.n))
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        self.observations_seen.append(self.shown)
        self.actions_seen.append(action)
        reward = float(action == self.shown)
        self.steps += 1
        return self._draw(), reward, self.steps == 10, False, {}


class Aim(gym.Env):
    """One step, which costs the distance between the action and the observation."""

    observation_space = spaces.Box(2, 4, (1,))
    action_space = spaces.Box(2, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.uniform(2, 4, 1).astype(np.float32)
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, -float(abs(action - self.shown)[0]), True, False, {}


class Counter(gym.Env):
    """Shows (episode, step) and pays the number of the step, for `length` steps."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, config):
        self.length, self.ending = config.get("length", 5), config.get("ending", "terminated")
        self.spoil = config.get("spoil")
        self.episode = 0
        self.obs = np.zeros(2, np.float32)  # reused, as some environments do

    def reset(self, *, seed=None, options=None):
        self.episode += 1
        self.obs[:] = self.episode, 0
        return self.obs, {}

    def step(self, action):
        self.obs[1] += 1
        step = int(self.obs[1])
        obs = self.obs * np.nan if self.spoil == "observation" and step == 3 else self.obs
        reward = np.inf if self.spoil == "reward" and step == 3 else step
        ending = self.ending if step == self.length else None
        return obs, reward, ending == "terminated", ending == "truncated", {"step": step}


class Recall(gym.Env):
    """Shows a cue once, and three steps later pays 1 for naming it."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.steps += 1
        over = self.steps == 3
        return 2, float(over and action == self.cue), over, False, {}


class Noise(gym.Env):
    """Random observations from any space. It checks that actions lie in theirs."""

    def __init__(self, config):
        # Copies that drew from one space's generator would disturb each other.
        self.observation_space, self.action_space = copy.deepcopy(config["spaces"])

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 4, False, {}


class Pair(MultiAgentEnv):
    """Two agents, each in its own `Identity`. The second is paid double."""

    possible_agents = ("left", "right")

    def __init__(self, config):
        self.games = {agent: Identity(config) for agent in self.possible_agents}
        self.observation_space = self.action_space = self.games["left"].action_space

    def reset(self, *, seed=None, options=None):
        seeds = (None, None) if seed is None else (seed, seed + 1)
        pairs = zip(self.games.items(), seeds, strict=True)
        return {agent: game.reset(seed=own)[0] for (agent, game), own in pairs}, {}

    def step(self, actions):
        left, right = (self.games[agent].step(actions[agent]) for agent in self.possible_agents)
        rewards = {"left": left[1], "right": 2 * right[1]}
        return {"left": left[0], "right": right[0]}, rewards, {"__all__": left[2]}, {}, {}


class Relay(MultiAgentEnv):
    """`early` acts at steps 0 to 2 and `late` at 2 to 4. Each step has one legal action.

    An action pays 1. `early` gets 10 more on leaving, without a last observation.
    """

    possible_agents = ("early", "late")
    action_space = spaces.Discrete(5)
    observation_space = spaces.Dict(
        {"observation": spaces.Box(0, 5, (1,)), "action_mask": spaces.MultiBinary(5)}
    )

    def _shown(self):
        obs = {"observation": [self.steps], "action_mask": np.arange(5) == self.steps}
        present = {"early": self.steps <= 2, "late": self.steps >= 2}
        return {agent: obs for agent in present if present[agent]}

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self._shown(), {}

    def step(self, actions):
        assert actions == dict.fromkeys(self._shown(), self.steps), actions
        self.steps += 1
        rewards = dict.fromkeys(actions, 1.0)
        if self.steps == 3:
            rewards["early"] += 10
        terminateds = {"early": self.steps == 3, "__all__": self.steps == 5}
        return self._shown(), rewards, terminateds, {}, {}
