"""Seeds the global generators of the processes that an environment forks as it is built.

The copies of an `AsyncVectorEnv` would otherwise all draw the same numbers from NumPy's.
"""

import contextlib
import os
import random
import sys
from collections.abc import Iterator

import numpy as np

_NEXT_SEED: list[int] = []  # has one while an environment is built


def seed_process(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


@contextlib.contextmanager
def seeding_forks(seed: int) -> Iterator[None]:
    _NEXT_SEED.append(seed)
    try:
        yield
    finally:
        _NEXT_SEED.pop()


def _count_fork() -> None:
    if _NEXT_SEED:
        _NEXT_SEED[-1] += 1


def _seed_child() -> None:
    if _NEXT_SEED:
        seed_process(_NEXT_SEED[-1])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_seed_child)
