"""All that a process needs to build a run's environments and policies."""

import dataclasses
import zlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import gymnasium as gym

from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.atari import AtariGame
from tune_rl.envs.batched import EnvLoop
from tune_rl.envs.checks import first_reset
from tune_rl.envs.multi_agent import SOLE_AGENT, Env, as_multi_agent
from tune_rl.envs.registry import EnvCreator, make_env
from tune_rl.errors import ConfigError
from tune_rl.nn.catalog import REGISTERED_MODELS, find_model
from tune_rl.nn.compiled.random import derive_seed, new_rng
from tune_rl.nn.observations import ObservationEncoder, Space
from tune_rl.nn.seeding import seeded_torch
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.collector import Collector
from tune_rl.sampling.episodes import Episode, EpisodeCallbacks
from tune_rl.sampling.mapping import PolicyMapping, infer_spaces
from tune_rl.sampling.vector_collector import VectorCollector


class PolicyPlan(NamedTuple):
    policy_class: type[Policy]
    observation_space: Space
    action_space: Space


def custom_models(config: AlgorithmConfig) -> dict[str, type]:
    """The registered models that `config` names."""
    names = [config.for_policy(each).model.custom_model for each in config.multiagent.specs]
    return {name: find_model(name) for name in names if isinstance(name, str)}


@dataclasses.dataclass(frozen=True)
class RunSpec:
    config: AlgorithmConfig
    env_creator: EnvCreator
    policies: dict[str, PolicyPlan]
    trained: list[str]
    agents: dict[str, str]  # the policy of each agent that the environment declares
    models: dict[str, type]
    is_atari: bool

    @classmethod
    def of(cls, config: AlgorithmConfig, creator: EnvCreator, default_policy: type[Policy]) -> Self:
        """Builds one environment to read its spaces, and raises `ConfigError` if it cannot run."""
        if config.callbacks and not issubclass(config.callbacks, EpisodeCallbacks):
            raise ConfigError(f"callbacks: {config.callbacks} is not an EpisodeCallbacks subclass.")
        env = make_env(creator, config.env_config)
        try:
            agents, spaces = _probe(config, env)
        finally:
            env.close()
        policies = {}
        for policy_id, spec in config.multiagent.specs.items():
            chosen = RandomPolicy if spec.policy == "random" else spec.policy or default_policy
            if not (isinstance(chosen, type) and issubclass(chosen, Policy)):
                raise ConfigError(f"multiagent.policies.{policy_id}: {chosen} is not a Policy.")
            policies[policy_id] = PolicyPlan(chosen, *spaces[policy_id])
        trained = _trained(config, policies, default_policy)
        return cls(
            config, creator, policies, trained, agents, custom_models(config), _is_atari(env)
        )

    def build_policies(self, seed: int, device: str = "cpu") -> dict[str, Policy]:
        REGISTERED_MODELS.update(self.models)
        policies = {}
        for policy_id, (policy_class, obs_space, action_space) in self.policies.items():
            config = self.config.for_policy(policy_id)
            own_seed = derive_seed(seed, zlib.crc32(policy_id.encode()))
            with seeded_torch(new_rng(own_seed)):
                policies[policy_id] = policy_class(
                    obs_space, action_space, config, seed=own_seed, device=device
                )
        return policies


def _probe(
    config: AlgorithmConfig, given: Env
) -> tuple[dict[str, str], dict[str, tuple[Space, Space]]]:
    env = as_multi_agent(given)
    first, _ = first_reset(given)
    observations = first if env is given else {SOLE_AGENT: first}
    known: list[Any] = [*env.possible_agents, *env.observation_spaces, *observations]
    mapping = PolicyMapping(config.multiagent)
    mapped = {agent_id: mapping(agent_id, Episode()) for agent_id in known}
    spaces = infer_spaces(config.multiagent, env, mapped)
    for agent_id, obs in observations.items():
        ObservationEncoder(spaces[mapped[agent_id]][0])(obs)
    return {str(agent_id): policy_id for agent_id, policy_id in mapped.items()}, spaces


def _trained(
    config: AlgorithmConfig, policies: dict[str, PolicyPlan], default_policy: type[Policy]
) -> list[str]:
    able = [key for key in policies if issubclass(policies[key].policy_class, LearningPolicy)]
    asked = config.multiagent.policies_to_train
    for policy_id in asked or []:
        if policy_id not in able:
            raise ConfigError(f"multiagent.policies_to_train: {policy_id!r} cannot learn.")
    for policy_id in able:
        kind = policies[policy_id].policy_class.kind
        if kind != default_policy.kind:
            raise ConfigError(
                f"multiagent.policies.{policy_id}: a {kind} policy cannot run under "
                f"{config.algorithm}."
            )
    return able if asked is None else list(dict.fromkeys(asked))


def _is_atari(env: Any) -> bool:
    while isinstance(env, gym.Wrapper) and not isinstance(env, AtariGame):
        env = env.env
    return isinstance(env, AtariGame)


def collector_for(
    envs: list[Env],
    policies: Mapping[str, Policy],
    config: AlgorithmConfig,
    horizon: int | None,
    first_env: int = 0,
    recorded: Collection[str] = (),
) -> Collector:
    """The fast collector where it gives the same rows as the general one."""
    single = [env for env in envs if isinstance(env, gym.Env) and not _is_atari(env)]
    (policy_id, policy), *others = policies.items()
    general = others or policy.state_size or config.callbacks or not single
    if general or config.batch_mode == "complete_episodes":
        return AgentCollector(envs, policies, config, horizon, first_env, recorded)
    return VectorCollector(EnvLoop(single, policy.encoder, horizon), policy_id, policy, first_env)
