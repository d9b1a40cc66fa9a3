"""Tasks that pay only for a goal which random steps seldom reach. No portfolio has seen them."""

import math

import gymnasium as gym
import numpy as np


class Quest(gym.Env):
    """A subclass draws its `start`, and `move` returns the next state and a prize that ends it."""

    horizon, choices = 200, 3

    def __init__(self):
        size = len(self.start(np.random.default_rng(0).uniform))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,))
        self.action_space = gym.spaces.Discrete(self.choices)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.start(self.np_random.uniform), 0
        return np.array(self.state, np.float32), {}

    def step(self, action):
        self.state, prize = self.move(int(action), *self.state)
        self.time += 1
        return np.array(self.state, np.float32), prize, bool(prize), self.time >= self.horizon, {}


class Desert(Quest):
    """An oasis lies in the far corner of an open square."""

    choices = 4

    def start(self, uniform):
        return uniform(0, 2), uniform(0, 2)

    def move(self, action, x, y):
        dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[action]
        x, y = min(max(x + dx, 0), 16), min(max(y + dy, 0), 16)
        return (x, y), float(x > 13 and y > 13)


class Dive(Quest):
    """A diver floats up unless they swim down. A shell lies near the top, and a pearl far below."""

    horizon = 150

    def start(self, uniform):
        return (uniform(4, 5),)

    def move(self, action, depth):
        depth += (action - 1) - 0.05
        return (depth,), 0.1 if depth < 0 else float(depth > 22)


class Flywheel(Quest):
    """A wheel with friction must be spun up to a speed, in either direction."""

    horizon = 120

    def start(self, uniform):
        return uniform(-math.pi, math.pi), 0.0

    def move(self, action, angle, spin):
        spin = 0.97 * spin + 0.1 * (action - 1)
        return (math.remainder(angle + 0.1 * spin, math.tau), spin), float(abs(spin) > 1.5)


class Mine(Quest):
    """Gravel pays a little, close to the entrance. Gold lies at the end of a long, bent gallery."""

    choices = 4

    def start(self, uniform):
        return uniform(3, 4), 0.0

    def move(self, action, along, depth):
        dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[action]
        along = min(along + dx * (depth == 0), 18)
        depth = max(depth + dy * (along == 18), 0)
        return (along, depth), 0.1 if along < 0 else float(depth > 12)


class Balloon(Quest):
    """A balloon sinks unless it burns. Only the wind high up carries it to its field."""

    def start(self, uniform):
        return uniform(0, 1), 0.0

    def move(self, action, distance, height):
        height = min(max(height + (action - 1) - 0.2, 0), 20)
        distance = min(distance + (height > 15), 12)
        return (distance, height), float(distance == 12 and height == 0)


class Patrol(Quest):
    """A guard must reach the east corner of a yard, and then the north one."""

    horizon, choices = 250, 4

    def start(self, uniform):
        return uniform(0, 2), uniform(0, 2), 0.0

    def move(self, action, x, y, has_been_east):
        dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[action]
        x, y = min(max(x + dx, 0), 16), min(max(y + dy, 0), 16)
        has_been_east = max(has_been_east, float(x > 14 and y < 3))
        return (x, y, has_been_east), float(has_been_east and x < 3 and y > 14)


class Kiln(Quest):
    """A pot must be fired hot, and then cooled. Taken out at once, it sells for a little."""

    def start(self, uniform):
        return uniform(5, 6), 0.0

    def move(self, action, heat, is_fired):
        heat = min(heat + (action - 1) - 0.1, 32)
        is_fired = max(is_fired, float(heat > 30))
        return (heat, is_fired), 0.0 if heat > 0 else 1.0 if is_fired else 0.1
