"""A running average of weights, over a window that grows with the run."""

from typing import Self

import numpy as np

from tune_rl.arrays import Array
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.network import Weights

SAMPLES_PER_WINDOW = 16  # more cost time, and remove little more noise
_AVERAGED_TYPES = (np.float32, np.float64)  # a custom model may also hold counters


@kernel
def _moved_towards(old: Array, new: Array, rate: float) -> Array:
    result = old.copy()
    for index in range(len(old)):
        if new[index] != old[index]:  # an infinite constant must not become NaN
            result[index] += rate * (new[index] - old[index])
    return result


class WeightAverage:
    """Polynomial-decay averaging (Shamir and Zhang 2013), which needs no run length.

    The weights in it are as old, on average, as those in the last `share` of the updates.
    An instance never changes, so policies and saved weights can share one.
    """

    def __init__(self, arrays: Weights | None = None, updates: int = 0, mass: float = 0.0) -> None:
        self.arrays = arrays or {}
        self.updates = updates  # the learner's count at the latest sample
        self.mass = mass  # below 1 if the average began in the middle of the run

    def is_due(self, updates: int, share: float) -> bool:
        return updates > self.updates + share * updates / SAMPLES_PER_WINDOW

    def with_sample(self, sample: Weights, updates: int, share: float) -> Self:
        kept = (self.updates / updates) ** (2 / share - 1)
        mass = self.mass * kept + (1 - kept)
        rate, arrays = (1 - kept) / mass, dict(sample)
        for name, old in self.arrays.items() if rate < 1 else ():
            if old.dtype.type in _AVERAGED_TYPES:
                moved = _moved_towards(old.ravel(), sample[name].ravel(), rate)
                arrays[name] = moved.reshape(old.shape)
        return type(self)(arrays, updates, mass)

    def get_state(self) -> Weights:
        arrays = {f"average/{name}": array for name, array in self.arrays.items()}
        return arrays | {"average_progress": np.array([self.updates, self.mass])}
