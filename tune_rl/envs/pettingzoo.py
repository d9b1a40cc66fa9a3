"""PettingZoo's parallel and turn-based environments as a `MultiAgentEnv`."""

import sys
from typing import Any

from tune_rl.envs.multi_agent import ALL, ByAgent, MultiAgentEnv, Step
from tune_rl.envs.watchdog import calling_env


def pettingzoo_specs() -> dict[str, Any]:
    """By id, such as `classic/tictactoe-v3`: the parallel form, where a game has one."""
    try:
        import pettingzoo
    except ImportError:
        return {}
    return {**pettingzoo.aec_registry, **pettingzoo.parallel_registry}


def adapt_pettingzoo(env: Any) -> MultiAgentEnv | None:
    """The adapter for `env`, or `None` if it is not from PettingZoo."""
    pettingzoo = sys.modules.get("pettingzoo")  # whoever made such an environment imported it
    if pettingzoo and isinstance(env, pettingzoo.ParallelEnv):
        return _Parallel(env)
    if pettingzoo and isinstance(env, pettingzoo.AECEnv):
        return _TurnBased(env)
    return None


class PettingZooEnv(MultiAgentEnv):
    def __init__(self, env: Any) -> None:
        self.env, self.unwrapped = env, env.unwrapped
        with calling_env():
            self._start(None)
        self.possible_agents = getattr(env, "possible_agents", None) or list(env.agents)
        self.action_spaces = {agent: env.action_space(agent) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: env.observation_space(agent) for agent in self.possible_agents
        }

    def _start(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        raise NotImplementedError

    def _advance(self, actions: ByAgent) -> Step:
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        return self._start(seed)

    def step(self, actions: ByAgent) -> Step:
        observations, rewards, terminateds, truncateds, infos = self._advance(actions)
        # Each agent has had its own flag by the time that none is left.
        terminateds = {**terminateds, ALL: not self.env.agents and not any(truncateds.values())}
        truncateds = {**truncateds, ALL: not self.env.agents and not terminateds[ALL]}
        return observations, rewards, terminateds, truncateds, infos

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class _Parallel(PettingZooEnv):
    """Its observations may have keys that are no agent's, such as "common"."""

    def _start(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        observations, infos = self.env.reset(seed=seed)
        return {key: observations[key] for key in observations if key in self.env.agents}, infos

    def _advance(self, actions: ByAgent) -> Step:
        before = [*self.env.agents]
        *by_agent, infos = self.env.step(actions)
        agents = {*before, *self.env.agents, *self.possible_agents}
        observations, rewards, terminateds, truncateds = (
            {key: each[key] for key in each if key in agents} for each in by_agent
        )
        return observations, rewards, terminateds, truncateds, infos


class _TurnBased(PettingZooEnv):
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
