"""What Gymnasium's wrappers say about the environment that they make up."""

from typing import Any

import gymnasium as gym


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment under them."""
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    return layers


def time_limit(env: Any) -> int | None:
    """A `TimeLimit` shows in the spec only if the environment has one."""
    limits = [
        each._max_episode_steps
        for each in layers_of(env)
        if isinstance(each, gym.wrappers.TimeLimit)
    ]
    declared = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return limits[0] if limits else declared
