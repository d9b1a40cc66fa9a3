"""The environments of these sweeps that Gymnasium does not know by itself."""

import gymnasium as gym

from tune_rl import MultiAgentEnv, register_env


def breakout(env_config):
    from minatar.gym import BaseEnv

    return BaseEnv("breakout")


register_env("MinAtar/Breakout-v0", breakout)


class TwoCartPoles(MultiAgentEnv):
    """The episode lasts until both poles are done."""

    possible_agents = ("left", "right")

    def __init__(self):
        self.poles = {agent: gym.make("CartPole-v1") for agent in self.possible_agents}
        self.observation_space = self.poles["left"].observation_space
        self.action_space = self.poles["left"].action_space

    def reset(self, *, seed=None, options=None):
        observations = {
            agent: pole.reset(seed=None if seed is None else seed + index)[0]
            for index, (agent, pole) in enumerate(self.poles.items())
        }
        return observations, {}

    def step(self, actions):
        steps = {agent: self.poles[agent].step(action) for agent, action in actions.items()}
        obs, rewards, terminateds, truncateds, infos = (
            {agent: step[part] for agent, step in steps.items()} for part in range(5)
        )
        over = all(terminateds[agent] or truncateds[agent] for agent in steps)
        return obs, rewards, terminateds | {"__all__": over}, truncateds, infos
