"""What Gymnasium's wrappers say about the environment that they make up."""

from typing import Any

import gymnasium as gym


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
