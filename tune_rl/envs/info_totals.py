"""Sums the numbers in `info` that `info_keys` names, over each episode."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tune_rl.envs.wrappers import layers_of
from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean

_PATIENCE = 1000  # steps, since an environment may give a key only when something happens


class InfoTotals:
    def __init__(self, keys: Sequence[str]) -> None:
        self.keys, self._unseen, self._steps = keys, set(keys), 0
        self._totals: defaultdict[int, dict[str, float]] = defaultdict(dict)

    def add(self, env_index: int, info: Mapping[str, Any]) -> None:
        """One step of one environment. A key that it lacks counts as 0."""
        for key in self.keys:
            if key in info:
                totals = self._totals[env_index]
                totals[key] = totals.get(key, 0.0) + _number(key, info[key])
                self._unseen.discard(key)
        self._steps += 1
        if self._steps == _PATIENCE:
            for key in sorted(self._unseen):
                hint = did_you_mean(key, map(str, info))
                message = f"info_keys: no info has had {key!r} so far.{hint}"
                warnings.warn(message, ConfigWarning, stacklevel=2)

    def take(self, env_index: int) -> dict[str, float]:
        """Those of its episode, for the keys that any step so far has had."""
        zeros = {key: 0.0 for key in self.keys if key not in self._unseen}
        return zeros | self._totals.pop(env_index, {})


def fill_zeros(episodes: Sequence[dict[str, float]], keys: Iterable[str]) -> None:
    """A key that one episode had is 0 in the others. One that none had stays unknown."""
    for key in keys:
        if any(key in totals for totals in episodes):
            for totals in episodes:
                totals.setdefault(key, 0.0)


class FloatInfo(gym.Wrapper[Any, Any, Any, Any]):
    """A vector environment casts each copy's info to the first copy's type, which may be int."""

    def __init__(self, env: gym.Env[Any, Any], keys: Sequence[str]) -> None:
        super().__init__(env)
        self._keys = keys

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**options)
        return obs, self._with_floats(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._with_floats(info)

    def _with_floats(self, info: dict[str, Any]) -> dict[str, Any]:
        return info | {key: _number(key, info[key]) for key in self._keys if key in info}


def keep_fractions(env: Any, keys: Sequence[str]) -> None:
    core = layers_of(env)[-1]
    if keys and isinstance(core, gym.vector.SyncVectorEnv):
        core.envs = [FloatInfo(each, keys) for each in core.envs]


def check_fractions(info: Mapping[str, Any], keys: Sequence[str]) -> None:
    """For an `AsyncVectorEnv`, whose copies cannot be wrapped once they are built."""
    for key in keys:
        if isinstance(values := info.get(key), np.ndarray) and values.dtype.kind in "biu":
            raise ConfigError(
                f"info_keys: a copy gave info[{key!r}] as {values.dtype}, and AsyncVectorEnv cuts "
                "the other copies' fractions to that type. Give it as a float, also where it is 0."
            )


def _number(key: str, value: Any) -> float:
    try:
        return float(np.asarray(value, float).item())
    except (TypeError, ValueError):
        raise ConfigError(f"info_keys: info[{key!r}] is {value!r:.80}, not a number.") from None
