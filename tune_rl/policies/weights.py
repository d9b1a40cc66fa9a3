"""What `get_weights` gives: arrays by name, which carry the filters and the average along."""

import zlib
from typing import TYPE_CHECKING

import numpy as np

from tune_rl.arrays import Array
from tune_rl.policies.averaging import WeightAverage

if TYPE_CHECKING:
    from tune_rl.policies.learning_policy import LearningPolicy


class PolicyWeights(dict[str, Array]):
    """A policy's live arrays by name, with all else that another needs to act as it does."""

    def __init__(self, policy: "LearningPolicy") -> None:
        super().__init__(policy.networks.read("weights"))
        self.summaries = {name: each.summary for name, each in policy.filters.items()}
        self.origin = policy.encoder.origin
        self._average = policy.average if policy.is_averaging else None
        self._checksum = self._current_checksum() if self._average else None

    def _current_checksum(self) -> list[int]:
        return [zlib.crc32(np.ascontiguousarray(array).data) for array in self.values()]

    @property
    def average(self) -> WeightAverage | None:
        """None if the caller has edited the arrays, since the policy must then act on the edit."""
        return self._average if self._checksum == self._current_checksum() else None
