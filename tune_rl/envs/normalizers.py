"""Gymnasium's normalising wrappers, whose work a policy's filters take over.

Each copy of such a wrapper has statistics of its own, which no checkpoint holds. So evaluation
would see other observations than training, a loaded policy others again, and scores would be in
units that drift.
"""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from tune_rl.envs.wrappers import layers_of


class _Kind(NamedTuple):
    normalizers: tuple[type, ...]
    statistics: str  # the attribute that holds them
    transforms: tuple[type, ...]  # wrappers that change the same values


_KINDS = {
    "observation_filter": _Kind(
        (wrappers.NormalizeObservation,), "obs_rms", (gym.ObservationWrapper,)
    ),
    "reward_filter": _Kind((wrappers.NormalizeReward,), "return_rms", (gym.RewardWrapper,)),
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
    obstacle: str | None  # a wrapper over it that counts on its scale, so that it had to stay on


def switch_off_normalizers(env: Any) -> list[Normalizer]:
    """Makes them pass values unchanged, along with any clipping over them, which filters do too."""
    found, layers = [], layers_of(env)
    for key, kind in _KINDS.items():
        for depth, wrapper in enumerate(layers):
            if not isinstance(wrapper, kind.normalizers):
                continue
            normalizer: Any = wrapper
            statistics = getattr(normalizer, kind.statistics)
            is_identity = not statistics.mean.any() and (statistics.var == 1).all()
            if not (normalizer.update_running_mean or is_identity):
                continue  # the user has fixed its statistics, so it is part of the task
            over: list[Any] = [
                each
                for each in layers[:depth]
                if isinstance(each, kind.transforms)
                and not isinstance(each, (*_KEEP_VALUES, *kind.normalizers))
            ]
            obstacles = [type(each).__name__ for each in over if not _only_clips(each, statistics)]
            found.append(Normalizer(type(wrapper).__name__, key, next(iter(obstacles), None)))
            if not obstacles:
                normalizer.update_running_mean, normalizer.epsilon = False, 0.0
                statistics.mean, statistics.var = 0 * statistics.mean, np.ones_like(statistics.var)
                for each in over:
                    each.func = _unchanged
    return found


def _only_clips(wrapper: Any, statistics: Any) -> bool:
    values = [np.full_like(statistics.mean, value) for value in (-1e6, -0.75, 0.5, 1e6)]
    try:
        results = np.array([wrapper.func(value.copy()) for value in values])
        return np.array_equal(results, np.clip(values, -results.max(), results.max()))
    except Exception:  # it has no function, or one that needs real observations
        return False


def _unchanged(value: Any) -> Any:
    return value
