"""The multi-agent interface, and a Gymnasium environment seen through it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium as gym

from tune_rl.envs.checks import explain_bad_step

ByAgent = dict[Any, Any]
Step = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]

ALL = "__all__"
SOLE_AGENT = "agent"


class MultiAgentEnv:
    """An environment whose observations, actions, rewards, flags and infos are dicts by agent id.

    The agents that receive an observation, and are not done, act next. A reward may go to any
    agent at any step, and is credited to that agent's latest action. The episode ends when
    `terminateds["__all__"]` or `truncateds["__all__"]` is true.

    Set `observation_space` and `action_space` if all agents share them, or else
    `observation_spaces` and `action_spaces`, by agent id.
    """

    possible_agents: Sequence[Hashable] = ()
    observation_space: gym.Space[Any] | None = None
    action_space: gym.Space[Any] | None = None
    observation_spaces: Mapping[Any, gym.Space[Any]] = {}
    action_spaces: Mapping[Any, gym.Space[Any]] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Returns observations and infos."""
        raise NotImplementedError

    def step(self, actions: ByAgent) -> Step:
        """Returns observations, rewards, terminateds, truncateds and infos."""
        raise NotImplementedError

    def render(self) -> Any:
        return None

    def close(self) -> None:
        pass


class SoleAgentEnv(MultiAgentEnv):
    def __init__(self, env: Any) -> None:
        self.env = env
        self.possible_agents = [SOLE_AGENT]
        prefix = "single_" if isinstance(env, gym.vector.VectorEnv) else ""
        self.observation_space = getattr(env, f"{prefix}observation_space", None)
        self.action_space = getattr(env, f"{prefix}action_space", None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        obs, info = self.env.reset(seed=seed)
        return {SOLE_AGENT: obs}, {SOLE_AGENT: info}

    def step(self, actions: ByAgent) -> Step:
        try:
            obs, reward, terminated, truncated, info = self.env.step(actions[SOLE_AGENT])
        except (TypeError, ValueError) as error:
            explain_bad_step(error)
            raise
        agent = SOLE_AGENT
        return {agent: obs}, {agent: reward}, {ALL: terminated}, {ALL: truncated}, {agent: info}

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


Env = gym.Env[Any, Any] | gym.vector.VectorEnv | MultiAgentEnv


def as_multi_agent(env: Env) -> MultiAgentEnv:
    return env if isinstance(env, MultiAgentEnv) else SoleAgentEnv(env)
