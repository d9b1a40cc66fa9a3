"""Two of Gymnasium's tasks with their velocities hidden, so that a policy needs memory."""

import gymnasium as gym


class Hidden(gym.ObservationWrapper):
    def __init__(self, name, shown):
        super().__init__(gym.make(name))
        self.shown, whole = shown, self.env.observation_space
        self.observation_space = gym.spaces.Box(whole.low[shown], whole.high[shown])

    def observation(self, observation):
        return observation[self.shown]


def cartpole():
    return Hidden("CartPole-v1", [0, 2])


def pendulum():
    return Hidden("Pendulum-v1", [0, 1])
