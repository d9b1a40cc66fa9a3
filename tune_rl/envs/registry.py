"""From a config's `env` to what builds it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from tune_rl.envs.atari import ENTRY_POINT, looks_like_atari, make_atari, register_games
from tune_rl.envs.names import find_named, import_module, split_name
from tune_rl.envs.pettingzoo import pettingzoo_specs
from tune_rl.errors import ConfigError, did_you_mean

EnvCreator = Callable[..., Any]

REGISTERED_ENVS: dict[str, EnvCreator] = {}


def register_env(name: str, creator: EnvCreator) -> None:
    """Gives an environment a name that configs can use.

    Args:
        name: The name.
        creator: A class or function. It gets `env_config` as keyword arguments, or as one dict.

    Raises:
        ConfigError: `creator` cannot be called.
    """
    if not isinstance(name, str) or not callable(creator):
        raise ConfigError(
            f"register_env takes a name and a class or function, got {name!r} and {creator!r}."
        )
    REGISTERED_ENVS[name] = creator


def find_creator(env: Any) -> EnvCreator:
    """What builds `env`, in a form that can be sent to a process that has no registrations."""
    if env is None:
        raise ConfigError("env: is required, for example 'CartPole-v1'.")
    if not isinstance(env, str):
        if not callable(env):
            raise ConfigError(f"env: expected a name, a class or a function, got {env!r}.")
        creator: EnvCreator = env
        return creator
    module_name, env_id = ("", env) if env in REGISTERED_ENVS else split_name(env)
    known = []
    if module_name:  # "module:attribute", or Gymnasium's "package:Id-v0"
        module = import_module(module_name, env, "env")
        if callable(imported := getattr(module, env_id, None)):
            return find_creator(imported)
        known = [name for name in vars(module) if not name.startswith("_")]
    if module_name.partition(".")[0] == "minatar" and env_id not in gym.registry:
        import_module("minatar.gym", env, "env").register_envs()  # which importing it does not do
    if env_id in REGISTERED_ENVS:
        return REGISTERED_ENVS[env_id]
    if looks_like_atari(env_id):
        register_games()
    elif env_id not in gym.registry:
        with contextlib.suppress(ConfigError):
            register_games()  # `Pong-v4` looks like any other id
    if env_id in gym.registry:
        return functools.partial(_from_spec, _with_users_class(gym.spec(env_id)))
    games = pettingzoo_specs()
    if game := games.get("-v".join(env_id.rsplit("_v", 1))):
        return functools.partial(_from_pettingzoo, game)
    hint = did_you_mean(env_id, [*known, *REGISTERED_ENVS, *gym.registry, *games])
    raise ConfigError(
        f"env: {env!r} is not a Gymnasium id, a registered name or an import string.{hint} "
        "If a package registers it, write `package:Id`."
    )


def _with_users_class(spec: gym.envs.registration.EnvSpec) -> gym.envs.registration.EnvSpec:
    """A worker may be unable to import an entry point that is given as text."""
    entry_point = spec.entry_point
    if not isinstance(entry_point, str) or entry_point.startswith(("gymnasium.", ENTRY_POINT)):
        return spec
    return dataclasses.replace(spec, entry_point=find_named(entry_point, "env"))


def _from_spec(spec: gym.envs.registration.EnvSpec, env_config: Mapping[str, Any]) -> Any:
    if spec.entry_point == ENTRY_POINT and env_config.get("obs_type") != "ram":
        register_games()
        return make_atari(spec.id, **env_config)
    try:
        return gym.make(spec, **{"disable_env_checker": True, **env_config})
    except (ImportError, gym.error.DependencyNotInstalled) as error:
        raise ConfigError(f"env: {spec.id} is not installed: {error}") from error


def _from_pettingzoo(spec: Any, env_config: Mapping[str, Any]) -> Any:
    return spec.make(**env_config)
