"""Gymnasium's normalising wrappers, whose work a policy's filters take over.

Each copy of such a wrapper has statistics of its own, which no checkpoint holds. So evaluation
would see other observations than training, a loaded policy others again, and scores would be in
units that drift.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.wrappers import vector

from tune_rl.envs.wrappers import ask_each, layers_of


class _Kind(NamedTuple):
    normalizers: tuple[type, ...]
    statistics: str  # the attribute that holds them
    transforms: tuple[type, ...]  # wrappers that change the same values


_KINDS = {
    "observation_filter": _Kind(
        (wrappers.NormalizeObservation, vector.NormalizeObservation),
        "obs_rms",
        (gym.ObservationWrapper, gym.vector.VectorObservationWrapper),
    ),
    "reward_filter": _Kind(
        (wrappers.NormalizeReward, vector.NormalizeReward),
        "return_rms",
        (gym.RewardWrapper, gym.vector.VectorRewardWrapper),
    ),
}
_KEEP_VALUES = (
    wrappers.DelayObservation,
    wrappers.FlattenObservation,
    wrappers.ReshapeObservation,
    wrappers.TimeAwareObservation,
)


class Normalizer(NamedTuple):
    name: str
    filter_key: str
    obstacle: str | None  # what lies over it and keeps it on, by counting on its scale or hiding it


def switch_off_normalizers(env: Any) -> list[Normalizer]:
    """Makes them pass values unchanged, along with any clipping over them, which filters do too."""
    layers = layers_of(env)
    core, found = layers[-1], []
    inner = core.envs if isinstance(core, gym.vector.SyncVectorEnv) else [None]
    for key, kind in _KINDS.items():
        for chain in (layers + layers_of(each) for each in inner):
            found += [
                Normalizer(type(wrapper).__name__, key, _switch_off(wrapper, chain[:depth], kind))
                for depth, wrapper in enumerate(chain)
                if isinstance(wrapper, kind.normalizers) and not _is_fixed(wrapper, kind)
            ]
        is_elsewhere = isinstance(core, gym.vector.AsyncVectorEnv)
        if is_elsewhere and any(ask_each(env, "has_wrapper_attr", kind.statistics)):
            found.append(Normalizer(kind.normalizers[0].__name__, key, type(core).__name__))
    return list(dict.fromkeys(found))


def _is_fixed(normalizer: Any, kind: _Kind) -> bool:
    """With statistics that the user has set for good, it is part of the task."""
    statistics = getattr(normalizer, kind.statistics)
    is_off = not statistics.mean.any() and (statistics.var == 1).all()
    return not (normalizer.update_running_mean or is_off)


def _switch_off(normalizer: Any, outer: list[Any], kind: _Kind) -> str | None:
    """Returns the name of the wrapper that forbids it, if one does."""
    statistics = getattr(normalizer, kind.statistics)
    clips: list[Any] = []
    for each in outer:
        if isinstance(each, kind.transforms) and not isinstance(
            each, _KEEP_VALUES + kind.normalizers
        ):
            clips.append(getattr(each, "wrapper", each))  # a vector wrapper may hold a single one
            if not _only_clips(clips[-1], statistics):
                return type(each).__name__
    normalizer.update_running_mean, normalizer.epsilon = False, 0.0
    statistics.mean, statistics.var = np.zeros_like(statistics.mean), np.ones_like(statistics.var)
    for each in clips:
        each.func = _unchanged
    return None


def _only_clips(wrapper: Any, statistics: Any) -> bool:
    values = [np.full_like(statistics.mean, value) for value in (-1e6, -0.75, 0.5, 1e6)]
    try:
        results = np.array([wrapper.func(value.copy()) for value in values])
        return np.array_equal(results, np.clip(values, -results.max(), results.max()))
    except Exception:  # it has no function, or one that needs real observations
        return False


def _unchanged(value: Any) -> Any:
    return value
