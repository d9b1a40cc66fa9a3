"""Random numbers inside kernels: SplitMix64 (Steele, Lea and Flood 2014).

Passing a numpy `Generator` to a kernel costs more than acting does. An rng here is one uint64
in an array, which also makes it trivial to checkpoint.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tune_rl.arrays import Integers
from tune_rl.nn.compiled.jit import kernel

Rng = NDArray[np.uint64]

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def new_rng(*key: int) -> Rng:
    """An rng that is independent of those with another key."""
    return np.random.SeedSequence([len(key), *key]).generate_state(1, np.uint64).view(np.uint64)


def derive_seed(*key: int) -> int:
    """A seed for other libraries, some of which take only 31 bits."""
    return int(new_rng(*key)[0]) >> 33


@kernel
def uniform(rng: Rng) -> float:
    """A number in [0, 1)."""
    rng[0] += _INCREMENT
    bits = rng[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(bits >> np.uint64(11)) * 2.0**-53


@kernel
def normal(rng: Rng) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(rng)))
    return radius * math.cos(2.0 * math.pi * uniform(rng))


@kernel
def integers(rng: Rng, below: int, count: int) -> Integers:
    drawn = np.empty(count, np.int64)
    for index in range(count):
        drawn[index] = int(uniform(rng) * below)
    return drawn


def skipped(rng: Rng, draws: int) -> Rng:
    """A new rng, where `rng` will be after that many draws."""
    return rng + np.array([_INCREMENT]) * np.uint64(draws)
