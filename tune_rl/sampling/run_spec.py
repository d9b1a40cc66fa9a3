"""All that a process needs to build a run's environments and policies."""

import dataclasses
import zlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import gymnasium as gym

from tune_rl.arrays import Array
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import STORED, stored_for
from tune_rl.envs.atari import is_atari
from tune_rl.envs.batched import EnvLoop, ProcessLoop
from tune_rl.envs.info_totals import InfoTotals
from tune_rl.envs.making import find_wrapper, named_wrappers
from tune_rl.envs.multi_agent import Env
from tune_rl.envs.names import NAMED
from tune_rl.envs.processes import InProcess
from tune_rl.envs.registry import EnvCreator
from tune_rl.envs.vector import VectorBatch
from tune_rl.errors import ConfigError
from tune_rl.nn.catalog import REGISTERED_MODELS, find_model
from tune_rl.nn.compiled.random import derive_seed, new_rng
from tune_rl.nn.observations import Space
from tune_rl.nn.seeding import seeded_torch
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.collector import Collector
from tune_rl.sampling.env_interface import EnvInterface, fitted_config, read_interface
from tune_rl.sampling.episodes import callbacks_class
from tune_rl.sampling.opponents import check_opponent
from tune_rl.sampling.vector_collector import VectorCollector


class PolicyPlan(NamedTuple):
    policy_class: type[Policy]
    observation_space: Space
    action_space: Space
    origin: Array | None  # of its observations, if it filters them


class Lookups(NamedTuple):
    """What a config refers to by name, other than its environment, as this process finds it."""

    models: dict[str, type]
    named: dict[str, Any]  # wrappers and callbacks
    data: dict[str, str]

    @classmethod
    def of(cls, config: AlgorithmConfig) -> Self:
        models = [config.for_policy(each).model.custom_model for each in config.multiagent.specs]
        named = {name: find_wrapper(name) for name, _ in named_wrappers(config.wrappers)}
        named[config.callbacks] = callbacks_class(config)
        return cls(
            {name: find_model(name) for name in models if isinstance(name, str)},
            {name: found for name, found in named.items() if isinstance(name, str)},
            stored_for(config.to_dict()),
        )

    def register(self) -> None:
        """Let another process find the same."""
        REGISTERED_MODELS.update(self.models)
        NAMED.update(self.named)
        STORED.update(self.data)


@dataclasses.dataclass(frozen=True)
class RunSpec:
    config: AlgorithmConfig  # with what the environment decides
    env_creator: EnvCreator
    policies: dict[str, PolicyPlan]
    trained: list[str]
    agents: dict[str, str]  # the policy of each agent that the environment declares
    lookups: Lookups
    is_atari: bool
    is_adapted: bool  # whether `adapt_env` made a difference
    is_vector: bool
    is_sync_vector: bool
    is_stock: bool
    is_clipped: bool  # whether its actions have the bounds under a `ClipAction`
    time_limit: int | None  # the environment's own
    run_index: int = 0

    @classmethod
    def of(
        cls,
        config: AlgorithmConfig,
        creator: EnvCreator,
        default_policy: type[Policy],
        interface: EnvInterface | None = None,
    ) -> Self:
        """Raises `ConfigError` if it cannot run. Without `interface`, it builds an environment."""
        env = interface or read_interface(config, creator)
        config = fitted_config(config, env)
        policies = {}
        for policy_id, spec in config.multiagent.specs.items():
            chosen = RandomPolicy if spec.policy == "random" else spec.policy or default_policy
            if not (isinstance(chosen, type) and issubclass(chosen, Policy)):
                raise ConfigError(f"multiagent.policies.{policy_id}: {chosen} is not a Policy.")
            policies[policy_id] = PolicyPlan(chosen, *env.spaces[policy_id], env.origins[policy_id])
        trained = _trained(config, policies, default_policy)
        check_opponent(config, env.agents, env.spaces, trained)
        return cls(
            config,
            creator,
            policies,
            trained,
            env.agents,
            Lookups.of(config),
            is_atari=env.is_atari,
            is_adapted=env.is_adapted,
            is_vector=env.vector is not None,
            is_sync_vector=bool(env.vector and env.vector.is_sync),
            is_stock=env.is_stock,
            is_clipped=env.is_clipped,
            time_limit=env.time_limit,
        )

    @property
    def is_single_agent(self) -> bool:
        """One agent with one policy, and no vector environment."""
        return not (self.is_vector or len(self.agents) > 1 or self.config.multiagent.policies)

    def build_policies(self, seed: int, device: str = "cpu") -> dict[str, Policy]:
        self.lookups.register()
        policies = {}
        for policy_id, (policy_class, obs_space, action_space, origin) in self.policies.items():
            config = self.config.for_policy(policy_id)
            own_seed = derive_seed(seed, zlib.crc32(policy_id.encode()))
            with seeded_torch(new_rng(own_seed)):
                policies[policy_id] = policy_class(
                    obs_space, action_space, config, seed=own_seed, device=device
                )
            if policies[policy_id].observation_filter:  # which takes the mean off in any case
                policies[policy_id].encoder.origin = origin
        return policies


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


def collector_for(
    envs: list[Env],
    policies: Mapping[str, Policy],
    config: AlgorithmConfig,
    horizon: int | None,
    first_env: int = 0,
    recorded: Collection[str] = (),
) -> Collector:
    """The fast collector where it gives the same rows as the general one."""
    (policy_id, policy), *others = policies.items()
    totals = InfoTotals(config.info_keys) if config.info_keys else None
    if isinstance(envs[0], gym.vector.VectorEnv):
        batch = VectorBatch(envs[0], policy.observation_space, policy.encoder, horizon, totals)
        return VectorCollector(batch, policy_id, policy, first_env)
    single = [env for env in envs if isinstance(env, gym.Env) and not is_atari(env)]
    general = others or policy.state_size or config.callbacks or not single
    if general or config.batch_mode == "complete_episodes":
        return AgentCollector(envs, policies, config, horizon, first_env, recorded)
    kind = ProcessLoop if isinstance(single[0], InProcess) else EnvLoop
    loop = kind(single, policy.observation_space, policy.encoder, horizon, totals)
    return VectorCollector(loop, policy_id, policy, first_env)
