"""Random numbers inside kernels: SplitMix64 (Steele, Lea and Flood 2014).

Passing a numpy `Generator` to a kernel costs more than acting does. A stream here is one uint64
in an array, which also makes it trivial to checkpoint.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tune_rl.kernels.compile import Integers, kernel

Stream = NDArray[np.uint64]


def new_stream(*key: int) -> Stream:
    """A stream that is independent of those with another key."""
    return np.random.SeedSequence([len(key), *key]).generate_state(1, np.uint64).view(np.uint64)


def derive_seed(*key: int) -> int:
    """A seed for other libraries, some of which take only 31 bits."""
    return int(new_stream(*key)[0]) >> 33


@kernel
def uniform(stream: Stream) -> float:
    """A number in [0, 1)."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(bits >> np.uint64(11)) * 2.0**-53


@kernel
def normal(stream: Stream) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))


@kernel
def integers(stream: Stream, below: int, count: int) -> Integers:
    drawn = np.empty(count, np.int64)
    for index in range(count):
        drawn[index] = int(uniform(stream) * below)
    return drawn
