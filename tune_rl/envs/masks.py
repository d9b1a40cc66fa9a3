"""Action masks that an environment gives beside its observations, moved into them."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.envs.wrappers import ask_each, layers_of
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import ACTION_MASK, Space


def has_mask(space: Space) -> bool:
    return isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces


def with_mask(space: Space, size: int, key: str) -> Space:
    return spaces.Dict({key: space, ACTION_MASK: spaces.MultiBinary(size)})


def mask_method(env: Any) -> Any:
    """sb3-contrib's `action_masks`, as the environment or its outermost wrapper has it."""
    for layer in layers_of(env):
        if hasattr(layer, "action_masks"):
            return layer.action_masks
    if any(ask_each(env, "has_wrapper_attr", "action_masks")):
        return functools.partial(ask_each, env, "action_masks")
    return None


def find_mask(env: Any, info: Any) -> Any:
    """The mask that goes with `info`, or `None`."""
    if isinstance(info, Mapping) and ACTION_MASK in info:
        return info[ACTION_MASK]
    method = mask_method(env)
    return method() if callable(method) else method


def masked(obs: Any, space: Any, env: Any, info: Any, terminated: bool = False) -> Any:
    """`obs` as one of `space`, which has a mask."""
    if isinstance(obs, Mapping) and ACTION_MASK in obs:
        return obs
    size = spaces.flatdim(space[ACTION_MASK])
    # After the end no action is taken or valued, and a game may have no mask to give.
    mask = None if terminated else find_mask(env, info)
    if mask is None:
        mask = np.ones(size)
    elif not isinstance(mask, np.ndarray):
        # Gymnasium has a mask for each part of a MultiDiscrete. Stacking single flags is slow.
        mask = np.array(mask) if np.isscalar(next(iter(mask), 0)) else np.hstack(mask)
    if mask.size != size:
        raise ConfigError(
            f"env: its {ACTION_MASK} has {mask.size} entries, but its actions need {size}. To "
            "train without the mask, set adapt_env to false."
        )
    return {key: mask if key == ACTION_MASK else obs for key in space.spaces}
