"""Sums the numbers in `info` that `info_keys` names, over each episode."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean

_PATIENCE = 1000  # steps, since an environment may give a key only when something happens


class InfoTotals:
    def __init__(self, keys: Sequence[str]) -> None:
        self.keys, self._unseen, self._steps = keys, set(keys), 0
        self._totals: defaultdict[int, dict[str, float]] = defaultdict(self._zeros)

    def _zeros(self) -> dict[str, float]:
        return dict.fromkeys(self.keys, 0.0)

    def add(self, env_index: int, info: Mapping[str, Any]) -> None:
        """One step of one environment. A key that it lacks counts as 0."""
        for key in self.keys:
            if key in info:
                self._totals[env_index][key] += _number(key, info[key])
                self._unseen.discard(key)
        self._steps += 1
        if self._steps == _PATIENCE:
            for key in sorted(self._unseen):
                hint = did_you_mean(key, map(str, info))
                message = f"info_keys: no info has had {key!r} so far, so it counts as 0.{hint}"
                warnings.warn(message, ConfigWarning, stacklevel=2)

    def take(self, env_index: int) -> dict[str, float]:
        """Those of its episode. The next one starts from 0."""
        return self._totals.pop(env_index, None) or self._zeros()


def _number(key: str, value: Any) -> float:
    try:
        return float(np.asarray(value, float).item())
    except (TypeError, ValueError):
        raise ConfigError(f"info_keys: info[{key!r}] is {value!r:.80}, not a number.") from None
