"""Reads an environment's spaces and traits without stepping it, and fits a config to them."""

import warnings
from typing import Any, NamedTuple

from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from tune_rl.arrays import Array
from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.atari import is_atari
from tune_rl.envs.checks import first_reset
from tune_rl.envs.last_steps import resets_at_once
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.masks import find_mask, has_mask, mask_method, masked, with_mask
from tune_rl.envs.module_settings import noting_state
from tune_rl.envs.multi_agent import SOLE_AGENT, Env, as_multi_agent
from tune_rl.envs.normalizers import Normalizer, switch_off_normalizers
from tune_rl.envs.pettingzoo import PettingZooEnv
from tune_rl.envs.registry import EnvCreator
from tune_rl.envs.vector import autoreset_mode, first_origin
from tune_rl.envs.watchdog import watchdog
from tune_rl.envs.wrappers import clipped_space, is_stock, time_limit
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.nn.actions import actions_for
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.observations import ACTION_MASK, ObservationEncoder, Space
from tune_rl.sampling.auto_filters import with_filters_decided
from tune_rl.sampling.episodes import Episode
from tune_rl.sampling.mapping import PolicyMapping, infer_spaces
from tune_rl.sampling.seeding import seeded_globals

Spaces = dict[str, tuple[Space, Space]]  # of observations and of actions, by policy id


# The config keys that an `EnvInterface` depends on. A vector's also has `num_envs_per_worker`.
INTERFACE_KEYS = ("env", "env_config", "wrappers", "adapt_env", "multiagent")


class VectorInterface(NamedTuple):
    num_envs: int
    can_cut_episodes: bool
    is_async_pool: bool
    loses_last_mask: bool
    is_sync: bool  # whether its copies are single environments in this process


class EnvInterface(NamedTuple):
    agents: dict[str, str]  # the policy of each agent that the environment declares
    spaces: Spaces
    origins: dict[str, Array | None]  # of each policy's observations
    normalizers: list[Normalizer]
    vector: VectorInterface | None
    time_limit: int | None
    is_atari: bool
    is_adapted: bool
    is_stock: bool
    is_clipped: bool


def read_interface(config: AlgorithmConfig, creator: EnvCreator) -> EnvInterface:
    """Builds one copy and resets it. Raises `ConfigError` if it cannot run."""
    with watchdog(config.worker_timeout_s), seeded_globals(new_rng(0)), noting_state():
        here = config.updated({"env_processes": False})
        [env] = make_envs(here, creator, 1, num_envs=config.num_envs_per_worker)
        try:
            vector = _vector_interface(config, env) if isinstance(env, VectorEnv) else None
            if vector:  # before its spaces, which some of these configs could not read
                _check_vector(config, vector)
            normalizers = switch_off_normalizers(env) if config.adapt_env else []
            agents, spaces, origins, adds_mask = _spaces(config, env)
            bounded, is_clipped = clipped_space(env) if config.adapt_env else None, False
            for policy_id, spec in config.multiagent.specs.items():
                if bounded and spec.action_space is None:
                    spaces[policy_id], is_clipped = (spaces[policy_id][0], bounded), True
            return EnvInterface(
                agents,
                spaces,
                origins,
                normalizers,
                vector,
                time_limit=time_limit(env),
                is_atari=is_atari(env),
                is_adapted=config.adapt_env and (adds_mask or bool(normalizers)),
                is_stock=is_stock(env),
                is_clipped=is_clipped,
            )
        finally:
            close_envs([env])


def fitted_config(config: AlgorithmConfig, interface: EnvInterface) -> AlgorithmConfig:
    """With what the environment decides. Raises `ConfigError` if the two do not go together."""
    if vector := interface.vector:
        _check_vector(config, vector)
        default = config.defaults()["num_envs_per_worker"]
        if config.num_envs_per_worker not in (vector.num_envs, default):
            _warn(
                f"has {vector.num_envs} environments, so num_envs_per_worker has no effect. To "
                "follow that key, build env_config.num_envs of them."
            )
        config = config.updated({"num_envs_per_worker": vector.num_envs})
    config = _with_filters(config, interface.normalizers)
    observed = {policy_id: pair[0] for policy_id, pair in interface.spaces.items()}
    return with_filters_decided(config, observed, interface.is_atari)


def _vector_interface(config: AlgorithmConfig, env: VectorEnv) -> VectorInterface:
    return VectorInterface(
        env.num_envs,
        can_cut_episodes=autoreset_mode(env) is AutoresetMode.DISABLED,
        is_async_pool=getattr(env, "is_async", False),
        loses_last_mask=config.adapt_env and _loses_last_mask(env),
        is_sync=isinstance(env.unwrapped, SyncVectorEnv),
    )


def _check_vector(config: AlgorithmConfig, vector: VectorInterface) -> None:
    refusals = {
        "callbacks: they need single environments.": config.callbacks,
        "multiagent.policies: several need single environments.": len(config.multiagent.specs) > 1,
        "batch_mode: complete_episodes needs single environments.": (
            config.batch_mode == "complete_episodes"
        ),
        "horizon: a vector environment that resets itself needs a time limit of its own, such as "
        "max_episode_steps.": config.horizon and not vector.can_cut_episodes,
        "env: an EnvPool must step all its environments together. Leave batch_size out.": (
            vector.is_async_pool
        ),
        "env_processes: a vector environment steps its own. Use gymnasium's AsyncVectorEnv.": (
            config.env_processes is True
        ),
        "env: in SAME_STEP mode, its action_masks() cannot be asked at a time limit. Give "
        "info['action_mask'] too, or use another mode.": vector.loses_last_mask,
    }
    if problems := [problem for problem, applies in refusals.items() if applies]:
        raise ConfigError("\n".join(problems))


def _loses_last_mask(env: VectorEnv) -> bool:
    """The parts of a SyncVectorEnv are asked before it resets them."""
    if not resets_at_once(env) or not mask_method(env):
        return False
    is_asked = isinstance(env.unwrapped, SyncVectorEnv)
    return not is_asked and ACTION_MASK not in first_reset(env)[1]


def _with_filters(config: AlgorithmConfig, normalizers: list[Normalizer]) -> AlgorithmConfig:
    for name, key, obstacle in normalizers:
        if obstacle:
            raise ConfigError(
                f"env: {name} keeps statistics that neither evaluation nor a checkpoint would get, "
                f"and it cannot be replaced under {obstacle}. Take it out: {key} does its work."
            )
        if getattr(config, key) != "MeanStdFilter":
            config = config.updated({key: "MeanStdFilter"})
            _warn(
                f"{name} is replaced by {key}: MeanStdFilter, which checkpoints keep. Scores, "
                "and what a loaded policy takes, are in the environment's own units."
            )
    return config


def _spaces(
    config: AlgorithmConfig, given: Env
) -> tuple[dict[str, str], Spaces, dict[str, Array | None], bool]:
    """Each agent's policy, each policy's spaces and origin, and whether a mask was added to one."""
    env = as_multi_agent(given)
    observations, infos = first_reset(given)
    if env is not given:
        observations, infos = {SOLE_AGENT: observations}, {SOLE_AGENT: infos}
    known: list[Any] = [*env.possible_agents, *env.observation_spaces, *observations]
    mapping = PolicyMapping(config.multiagent)
    mapped = {agent_id: mapping(agent_id, Episode()) for agent_id in known}
    spaces = own = infer_spaces(config.multiagent, env, mapped)
    if any(find_mask(given, infos.get(agent_id)) is not None for agent_id in observations):
        spaces = {key: _with_mask(config.for_policy(key), given, *spaces[key]) for key in spaces}
    origins: dict[str, Array | None] = dict.fromkeys(spaces)
    for agent_id, obs in observations.items():
        if isinstance(given, VectorEnv):
            origins[mapped[agent_id]] = first_origin(given, obs)
            continue
        space = spaces[mapped[agent_id]][0]
        encoder = ObservationEncoder(space)
        whole = masked(obs, space, given, infos.get(agent_id)) if encoder.mask_size else obs
        encoder(whole)  # raises if it does not fit
        origins[mapped[agent_id]] = encoder.origin_of(whole)
    agents = {str(agent_id): policy_id for agent_id, policy_id in mapped.items()}
    return agents, spaces, origins, any(spaces[key][0] is not own[key][0] for key in own)


def _with_mask(
    config: AlgorithmConfig, env: Env, obs: Space, actions: Space
) -> tuple[Space, Space]:
    is_pettingzoo = isinstance(env, PettingZooEnv)  # whose masks are part of its interface
    if has_mask(obs) or not (config.adapt_env or is_pettingzoo):
        return obs, actions
    size = actions_for(actions).mask_size
    if not size:
        _warn(f"its action_mask is not used, since the actions are {actions}.")
    else:
        obs = with_mask(obs, size, "observation" if is_pettingzoo else "obs")
    return obs, actions


def _warn(message: str) -> None:
    warnings.warn(f"env: {message}", ConfigWarning, stacklevel=2)
