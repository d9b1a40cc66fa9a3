"""PettingZoo's parallel and turn-based environments as a `MultiAgentEnv`."""

import sys
from typing import Any

import gymnasium as gym
import numpy as np

from tune_rl.envs.multi_agent import ALL, ByAgent, MultiAgentEnv, Step
from tune_rl.nn.observations import ACTION_MASK


def adapt_pettingzoo(env: Any) -> MultiAgentEnv | None:
    """The adapter for `env`, or `None` if it is not from PettingZoo."""
    pettingzoo = sys.modules.get("pettingzoo")  # whoever made such an environment imported it
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv):
        return _Parallel(env)
    if pettingzoo and isinstance(env, pettingzoo.AECEnv):
        return _TurnBased(env)
    return None


class _Adapter(MultiAgentEnv):
    """PettingZoo lets an action mask come in the info. It moves into the observation here."""

    def __init__(self, env: Any) -> None:
        self.env = env
        observations, infos = self._start(None)
        self.possible_agents = getattr(env, "possible_agents", None) or list(env.agents)
        self.action_spaces = {agent: env.action_space(agent) for agent in self.possible_agents}
        spaces = {agent: env.observation_space(agent) for agent in self.possible_agents}
        self._mask_in_info = any(
            ACTION_MASK in infos.get(agent, {})
            and not (isinstance(obs, dict) and ACTION_MASK in obs)
            for agent, obs in observations.items()
        )
        if self._mask_in_info:
            for agent, space in spaces.items():
                mask = gym.spaces.MultiBinary(int(env.action_space(agent).n))
                spaces[agent] = gym.spaces.Dict({"observation": space, ACTION_MASK: mask})
        self.observation_spaces = spaces

    def _start(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        raise NotImplementedError

    def _advance(self, actions: ByAgent) -> Step:
        raise NotImplementedError

    def _with_masks(self, observations: ByAgent, infos: ByAgent) -> ByAgent:
        if not self._mask_in_info:
            return observations
        masked = {}
        for agent, obs in observations.items():
            all_legal = np.ones(self.env.action_space(agent).n, np.int8)
            mask = infos.get(agent, {}).get(ACTION_MASK, all_legal)
            masked[agent] = {"observation": obs, ACTION_MASK: mask}
        return masked

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._start(seed)
        return self._with_masks(observations, infos), infos

    def step(self, actions: ByAgent) -> Step:
        observations, rewards, terminateds, truncateds, infos = self._advance(actions)
        # Each agent has had its own flag by the time that none is left.
        terminateds = {**terminateds, ALL: not self.env.agents and not any(truncateds.values())}
        truncateds = {**truncateds, ALL: not self.env.agents and not terminateds[ALL]}
        return self._with_masks(observations, infos), rewards, terminateds, truncateds, infos

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class _Parallel(_Adapter):
    def _start(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        observations, infos = self.env.reset(seed=seed)
        return observations, infos

    def _advance(self, actions: ByAgent) -> Step:
        step: Step = self.env.step(actions)
        return step


class _TurnBased(_Adapter):
    def _start(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        self.env.reset(seed=seed)
        agent = self.env.agent_selection
        return {agent: self.env.observe(agent)}, {agent: self.env.infos[agent]}

    def _advance(self, actions: ByAgent) -> Step:
        env = self.env
        env.step(actions[env.agent_selection])
        rewards = dict(env.rewards)
        observations, terminateds, truncateds, infos = {}, {}, {}, {}
        while env.agents:
            agent = env.agent_selection
            observations[agent], infos[agent] = env.observe(agent), env.infos[agent]
            terminateds[agent], truncateds[agent] = env.terminations[agent], env.truncations[agent]
            if not (terminateds[agent] or truncateds[agent]):
                break
            env.step(None)  # how a finished agent leaves
        return observations, rewards, terminateds, truncateds, infos
