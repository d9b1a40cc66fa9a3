"""Learns from episodes' returns how often each way of exploring should be drawn.

After Schaul et al. 2019 (arXiv:1912.06910): only whether an episode beat the others of a sliding
window counts, so the reward's scale does not matter, and what was good early is forgotten.
"""

import math
from collections.abc import Sequence

import numpy as np

from tune_rl.arrays import Array
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.random import Rng, uniform

WINDOW = 160  # episodes


class Bandit:
    def __init__(self) -> None:
        self.window: Array = np.zeros((0, 2))  # each episode's arm and return, oldest first

    def observe(self, episodes: Sequence[tuple[int, float]]) -> None:
        self.window = np.concatenate([self.window, episodes])[-WINDOW:]

    def shares(self, arms: int) -> Array:
        """In proportion to each arm's chance of an episode above the window's mean."""
        played, returns = self._of(arms)
        won = returns > returns.mean() if len(returns) else returns
        wins, plays = np.bincount(played, won, arms), np.bincount(played, minlength=arms)
        chances = (1 + wins) / (2 + plays)
        shares: Array = chances / chances.sum()
        return shares

    def mean_returns(self, arms: int) -> list[float]:
        played, returns = self._of(arms)
        return [
            float(returns[played == arm].mean()) if arm in played else math.nan
            for arm in range(arms)
        ]

    def _of(self, arms: int) -> tuple[Array, Array]:
        """A checkpoint may come from a config with more arms."""
        known = self.window[self.window[:, 0] < arms]
        return known[:, 0].astype(int), known[:, 1]


@kernel
def drawn_arm(shares: Array, rng: Rng) -> int:
    left = uniform(rng)
    for arm in range(len(shares) - 1):
        left -= shares[arm]
        if left < 0:
            return arm
    return len(shares) - 1
