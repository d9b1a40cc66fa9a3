"""Gymnasium's tasks as slow simulators. By default each step takes 5 ms of CPU."""

import time

import gymnasium as gym


class Slow(gym.Wrapper):
    def __init__(self, env, step_s=0.005, waits=False):
        super().__init__(env)
        self.step_s, self.waits = step_s, waits

    def step(self, action):
        if self.waits:
            time.sleep(self.step_s)
        else:
            until = time.thread_time() + self.step_s
            while time.thread_time() < until:
                pass
        return self.env.step(action)


def pendulum(config=None):
    return Slow(gym.make("Pendulum-v1"), **config or {})


def acrobot():
    return Slow(gym.make("Acrobot-v1"))
