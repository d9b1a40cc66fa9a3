"""From a config's `env` to an environment."""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym

from tune_rl.config.data import unpack
from tune_rl.envs.atari import looks_like_atari, make_atari, register_games
from tune_rl.envs.multi_agent import Env, MultiAgentEnv
from tune_rl.envs.pettingzoo import adapt_pettingzoo
from tune_rl.errors import ConfigError, did_you_mean

EnvCreator = Callable[..., Any]

REGISTERED_ENVS: dict[str, EnvCreator] = {}


class EnvConfig(dict[str, Any]):
    """`env_config`, and which copy of the environment this is."""

    worker_index = 0
    vector_index = 0


def register_env(name: str, creator: EnvCreator) -> None:
    """Let configs name `creator`, a class or function that takes `env_config`, as `name`."""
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
    if env in REGISTERED_ENVS:
        return REGISTERED_ENVS[env]
    env_id = env
    if ":" in env:  # "module:attribute", or Gymnasium's "module:Id-v0"
        module_name, env_id = env.split(":", 1)
        if callable(imported := getattr(_import(module_name, env), env_id, None)):
            return find_creator(imported)
    elif "." in env and all(part.isidentifier() for part in env.split(".")):
        return find_creator(":".join(env.rsplit(".", 1)))
    if looks_like_atari(env_id):
        register_games()
    try:
        spec = gym.spec(env_id)
    except gym.error.Error:
        hint = did_you_mean(env_id, [*REGISTERED_ENVS, *gym.registry])
        raise ConfigError(
            f"env: {env!r} is not a Gymnasium id, a registered name or an import string.{hint}"
        ) from None
    return functools.partial(_from_spec, spec)


def _import(module_name: str, env: str) -> Any:
    try:
        return importlib.import_module(module_name)
    except (ImportError, ValueError, TypeError) as error:
        raise ConfigError(f"env: cannot import {env!r}: {error}.") from error


def _from_spec(spec: gym.envs.registration.EnvSpec, env_config: Mapping[str, Any]) -> Any:
    if spec.entry_point == "ale_py.env:AtariEnv" and env_config.get("obs_type") != "ram":
        register_games()
        return make_atari(spec.id, **env_config)
    return gym.make(spec, **{"disable_env_checker": True, **env_config})


def make_env(
    creator: EnvCreator, env_config: Mapping[str, Any], worker_index: int = 0, vector_index: int = 0
) -> Env:
    config = EnvConfig(unpack(dict(env_config), "env_config"))
    config.worker_index, config.vector_index = worker_index, vector_index
    try:
        env = creator(config) if _takes_a_config(creator) else creator(**config)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"env: could not be built: {type(error).__name__}: {error}") from error
    if isinstance(env, gym.Env | MultiAgentEnv):
        return env
    if adapted := adapt_pettingzoo(env):
        return adapted
    raise ConfigError(
        f"env: built a {type(env).__name__}, which is not a gymnasium.Env, a "
        "tune_rl.MultiAgentEnv or a PettingZoo environment."
    )


def _takes_a_config(creator: EnvCreator) -> bool:
    """False for Gymnasium's and PettingZoo's style, where each setting is a keyword."""
    function = creator.__init__ if isinstance(creator, type) else creator  # type: ignore[misc]
    parameters = list(inspect.signature(function).parameters.values())
    first = next(iter(parameters[isinstance(creator, type) :]), None)
    if first is None or first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return False
    config_names = ("config", "cfg", "conf", "context", "ctx", "_")
    return first.default is first.empty or first.name.endswith(config_names)
