"""What an environment shows for fixed seeds and random actions, to compare two plays by."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tune_rl.arrays import Array, Flags
from tune_rl.nn.compiled.random import new_rng
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.seeding import seeded_globals

MIN_STEPS = 3  # a user's simulator may take minutes for one


class Trace(NamedTuple):
    """A row for each step. With several agents rows differ in length, and end in zeros."""

    obs: Array
    outcomes: Array  # rewards, and whether the episode terminated
    is_whole: bool  # whether an episode ended


def trace(
    player: RandomPlayer,
    max_steps: int,
    *,
    min_steps: int = 1,
    seconds: float = math.inf,
    seed: int = 0,
    before_step: Callable[[int], object] | None = None,
) -> Trace:
    """From a reset until an episode has ended, or the steps or the seconds run out."""
    player.restart()
    rng, deadline, is_whole = new_rng(1, seed), math.inf, False
    obs, outcomes = [], []
    for step in range(max_steps):
        if before_step:
            before_step(step)
        with seeded_globals(new_rng(step, seed)):  # which copies may well share
            collected = player.play(1, rng)
        batches = collected.batches.values()
        obs.append([rows["new_obs"] for rows in batches])
        outcomes.append([rows[name] for rows in batches for name in ("rewards", "terminateds")])
        is_whole = is_whole or bool(collected.episodes)
        deadline = min(deadline, time.monotonic() + seconds)  # the first step may compile
        is_late = len(obs) >= MIN_STEPS and time.monotonic() > deadline
        if is_late or (is_whole and len(obs) >= min_steps):
            break
    return Trace(_table(obs), _table(outcomes), is_whole)


def _table(steps: Sequence[Sequence[Array]]) -> Array:
    rows = [np.concatenate([np.zeros(0), *map(np.ravel, parts)]) for parts in steps]
    table = np.zeros((len(rows), max(map(len, rows))), np.float32)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


def differences(first: Array, second: Array) -> Flags:
    """In the shape of `first`. Steps and entries that only one of them has do not differ."""
    shared = tuple(slice(size) for size in np.minimum(first.shape, second.shape))
    differs = np.zeros(first.shape, bool)
    differs[shared] = ~np.isclose(first[shared], second[shared], rtol=0, atol=0, equal_nan=True)
    return differs
