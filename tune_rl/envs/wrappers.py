"""What Gymnasium's wrappers say about the environment that they make up."""

import pickle
from typing import Any

import cloudpickle
import gymnasium as gym

from tune_rl.envs.processes import InProcess

_STOCK = (
    *("gymnasium.", "ale_py.", "minatar.", "minigrid."),
    *("tune_rl.envs.atari", "tune_rl.envs.last_steps", "tune_rl.envs.rewards"),
    "tune_rl.envs.info_totals",
)


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment under them."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper | gym.vector.VectorWrapper):
        layers.append(layers[-1].env)
    return layers


def ask_each(env: Any, name: str, *arguments: Any) -> tuple[Any, ...]:
    """An attribute, or a method's result, of each of the environments inside a vector one."""
    core = layers_of(env)[-1]
    has_parts = isinstance(core, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    return tuple(core.call(name, *arguments)) if has_parts else ()


def time_limit(env: Any) -> int | None:
    for layer in layers_of(env):
        if isinstance(layer, gym.wrappers.TimeLimit):  # which shows in a spec only if there is one
            return layer._max_episode_steps
    spec = next(iter(ask_each(env, "spec")), None) or getattr(env, "spec", None)
    declared = getattr(getattr(spec, "config", spec), "max_episode_steps", None)  # EnvPool's
    if isinstance(env, gym.vector.VectorEnv):  # whose own limit may be among its arguments
        declared = getattr(spec, "kwargs", {}).get("max_episode_steps", declared)
    return declared


def is_stock(env: Any) -> bool:
    """Whether all of it is from libraries whose copies share nothing, and start as a seed says."""
    if isinstance(env, InProcess):
        return env.built.is_stock
    layers = layers_of(env)
    modules = [type(layer).__module__ for layer in layers]
    if isinstance(layers[-1], gym.vector.SyncVectorEnv):
        modules += [type(layer).__module__ for layer in layers_of(layers[-1].envs[0])]
    elif isinstance(layers[-1], gym.vector.AsyncVectorEnv):
        modules += [str(getattr(spec, "entry_point", "")) for spec in ask_each(env, "spec")]
    return all(module.startswith(_STOCK) for module in modules)


def clipped_space(env: Any) -> gym.Space[Any] | None:
    """The bounded action space under a `ClipAction`, which itself declares an unbounded one."""
    layers = layers_of(env)
    if isinstance(layers[-1], gym.vector.SyncVectorEnv):
        layers += layers_of(layers[-1].envs[0])

    def space_of(layer: Any) -> Any:
        return getattr(layer, "single_action_space", None) or layer.action_space

    for layer in layers:
        is_clip = isinstance(layer, gym.wrappers.ClipAction | gym.wrappers.vector.ClipAction)
        if is_clip and space_of(layer) == space_of(env):
            inner: gym.Space[Any] = space_of(layer.env)
            return inner
    return None


def has_equal_parts(env: Any) -> bool:
    """Whether it is a vector of single environments that are all built in the same way."""
    try:
        recipes = {cloudpickle.dumps(build) for build in getattr(layers_of(env)[-1], "env_fns", ())}
    except (TypeError, pickle.PicklingError):
        return False
    return len(recipes) == 1
