"""Which policy an agent follows, and so which spaces each policy has."""

import fnmatch
from typing import Any

from tune_rl.config.sections import MultiAgentConfig
from tune_rl.envs.multi_agent import SOLE_AGENT, MultiAgentEnv
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.nn.observations import Space
from tune_rl.sampling.episodes import Episode
from tune_rl.signatures import signature_of


class PolicyMapping:
    def __init__(self, config: MultiAgentConfig) -> None:
        self._config = config
        self._policy_ids = list(config.specs)
        self._further: list[str] = []
        if config.policy_mapping_fn:
            _, *others = signature_of(config.policy_mapping_fn).parameters.values()
            self._further = [
                parameter.name
                for parameter in others
                if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
                and (parameter.default is parameter.empty or parameter.name == "episode")
            ]

    def __call__(self, agent_id: Any, episode: Episode) -> str:
        """A function gets the episode if it asks for it, and `None` for any other argument."""
        if function := self._config.policy_mapping_fn:
            further = {name: episode if name == "episode" else None for name in self._further}
            policy_id = function(agent_id, **further)
            if policy_id not in self._policy_ids:
                raise ConfigError(
                    f"multiagent.policy_mapping_fn: gave {policy_id!r} for agent {agent_id!r}, "
                    f"but the policies are {self._policy_ids}."
                    + did_you_mean(str(policy_id), self._policy_ids)
                )
            return policy_id
        name = str(agent_id)
        for pattern, policy_id in self._config.policy_mapping.items():
            if name == pattern or fnmatch.fnmatchcase(name, pattern):
                return policy_id
        if name in self._policy_ids:
            return name
        if len(self._policy_ids) == 1 and not self._config.policy_mapping:
            return self._policy_ids[0]
        raise ConfigError(f"multiagent.policy_mapping: has no policy for agent {agent_id!r}.")


def infer_spaces(
    config: MultiAgentConfig, env: MultiAgentEnv, mapped: dict[Any, str]
) -> dict[str, tuple[Space, Space]]:
    """Each policy's observation and action space: as given, or those of its agents."""

    def space_of(policy_id: str, name: str) -> Space:
        given: Space | None = getattr(config.specs[policy_id], name)
        if given is not None:
            return given
        by_agent, shared = getattr(env, f"{name}s"), getattr(env, name)
        # A mapping that draws at random may not have named this policy yet.
        agents = [agent for agent in mapped if mapped[agent] == policy_id] or list(mapped)
        spaces: list[Space | None] = [by_agent.get(agent, shared) for agent in agents] or [shared]
        if spaces[0] is None:
            whose = "" if agents == [SOLE_AGENT] else f" for the agents {agents}"
            raise ConfigError(f"env: has no {name}{whose}.")
        if any(space != spaces[0] for space in spaces):
            raise ConfigError(
                f"multiagent.policies.{policy_id}: the agents {agents} differ in their {name}. "
                "Map them to separate policies."
            )
        return spaces[0]

    return {
        policy_id: (space_of(policy_id, "observation_space"), space_of(policy_id, "action_space"))
        for policy_id in config.specs
    }
