"""Makes the global generators, which users' code draws from, follow a trial's seed."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np

from tune_rl.nn.compiled.random import Rng
from tune_rl.nn.seeding import seeded_torch


def seed_globals(rng: Rng) -> None:
    """Python's and NumPy's, from where `rng` stands. It takes no draw from it."""
    random.seed(int(rng[0]))
    np.random.seed(int(rng[0]) >> 32)


@contextlib.contextmanager
def seeded_globals(rng: Rng) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's generators for this block, and then put them back."""
    python, numpy = random.getstate(), np.random.get_state()
    seed_globals(rng)
    try:
        with seeded_torch(rng):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
