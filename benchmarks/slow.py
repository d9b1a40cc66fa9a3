"""Gymnasium's tasks as slow simulators: each step takes 5 ms of CPU."""

import time

import gymnasium as gym

STEP_S = 0.005


class Slow(gym.Wrapper):
    def step(self, action):
        until = time.thread_time() + STEP_S
        while time.thread_time() < until:
            pass
        return self.env.step(action)


def pendulum():
    return Slow(gym.make("Pendulum-v1"))


def acrobot():
    return Slow(gym.make("Acrobot-v1"))
