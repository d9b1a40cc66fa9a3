"""How much a change to a config moves its score, from few seeds.

Two or three seeds cannot tell one change's own noise, so the changes pool theirs. These are
t-intervals, which assume more than those of `tune_rl.stats`; benchmarks/effects.py tests them on
scores that are far from normal.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from tune_rl.stats import ALPHA

Scores = Sequence[float]  # of one config, on the first few of the seeds that all configs share

_SPARE_ROWS = 5  # of a screen, beyond one for each change: for the mean, and to tell the noise
_OUTLIER_LEVEL = 0.01
_WIDER = 2  # times the pooled variance
_FEWEST_DEGREES = 4  # with which other configs can show that one is noisier


class Noise(NamedTuple):
    variance: float
    degrees: float  # of freedom. With none, the variance is unknown.


class Contrast(NamedTuple):
    change: float
    noise: Noise  # of `change`
    precision: float  # what the runs are worth: 1 / variance, if one run has a variance of 1

    @property
    def error(self) -> float:
        return math.sqrt(self.noise.variance)

    @property
    def promise(self) -> float:
        """How large it may well be, in deviations of one of its runs.

        While those are unknown, it is in the score's own units.
        """
        if not self.error:
            return abs(self.change)
        return (abs(self.change) / self.error + 1) / math.sqrt(self.precision)

    def interval(self, comparisons: int) -> list[float] | None:
        """The intervals of so many changes hold all of them at once, at `1 - ALPHA`."""
        if not self.noise.degrees:
            return None
        reach = self.error * float(special.stdtrit(self.noise.degrees, 1 - ALPHA / 2 / comparisons))
        return [self.change - reach, self.change + reach]


def run_noise(kept: Scores, others: Sequence[Scores]) -> Noise:
    """What is left of a run's score beside its config's mean and its seed's.

    Two kinds of config are left out: one that repeats `kept` exactly, which would hide the noise,
    and one that is far noisier than the rest, which would hide every effect.
    """
    rows = [row for row in others if len(row) > 1 and list(row) != list(kept[: len(row)])]
    while True:
        noise = _residual_noise([kept, *rows])
        without = [_residual_noise([kept, *rows[:i], *rows[i + 1 :]]) for i in range(len(rows))]
        chances = [_chance_of_excess(noise, rest) for rest in without]
        if not rows or min(chances) > _OUTLIER_LEVEL / len(rows):
            return noise
        del rows[int(np.argmin(chances))]


def _residual_noise(rows: Sequence[Scores]) -> Noise:
    places = [(config, seed) for config, row in enumerate(rows) for seed in range(len(row))]
    if not places:
        return Noise(0.0, 0)
    configs, seeds = np.transpose(places)
    design = np.hstack([np.eye(len(rows))[configs], np.eye(seeds.max() + 1)[seeds]])
    return _fit(design, np.concatenate(rows))[1]


def _fit(design: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, Noise]:
    """Least squares: the coefficients, and the noise that they leave."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, scores)
    degrees = len(scores) - int(rank)
    squares = float(np.sum((scores - design @ coefficients) ** 2))
    return coefficients, Noise(squares / degrees if degrees else 0.0, degrees)


def _chance_of_excess(whole: Noise, rest: Noise) -> float:
    """That one config adds this much to the noise of the rest by luck: an F-test."""
    degrees = whole.degrees - rest.degrees
    excess = whole.variance * whole.degrees - rest.variance * rest.degrees
    if rest.degrees < _FEWEST_DEGREES or excess <= 0:
        return 1.0
    if not rest.variance:
        return 0.0
    return float(special.fdtrc(degrees, rest.degrees, excess / degrees / rest.variance))


def paired_contrast(kept: Scores, tried: Scores, noise: Noise) -> Contrast:
    """`tried` less `kept`, seed by seed.

    Its own spread counts where that is far wider than the pooled one, so one collapse proves
    nothing.
    """
    count = len(tried)
    differences = np.subtract(tried, kept[:count])
    own = float(np.var(differences, ddof=1)) if count > 1 else 0.0
    pooled = 2 * noise.variance  # of a difference
    variance = own if own > _WIDER * pooled else pooled
    of_mean = Noise(variance / count, max(noise.degrees, count - 1))
    return Contrast(float(differences.mean()), of_mean, count / 2)


def screen_size(changes: int, most: float) -> int | None:
    """The runs of the largest screen of so many changes that takes at most `most`, if any does."""
    sizes = range(math.floor(most), changes + _SPARE_ROWS - 1, -1)
    return next((size for size in sizes if size % 4 == 0 and _is_prime(size - 1)), None)


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, number))


def screen_design(changes: int, size: int) -> np.ndarray:
    """Which changes each run of a screen makes: a row for each run, a column for each change.

    Each change is in half of the runs, and any two meet in a quarter, so every run tells about
    every change. This is Plackett and Burman's design (1946), by Paley's construction.
    """
    prime = size - 1
    squares = {k * k % prime for k in range(1, prime)}
    rows = [
        [(row + column) % prime in squares for column in range(changes)] for row in range(prime)
    ]
    return np.array([*rows, [True] * changes])


def screen_contrasts(design: np.ndarray, scores: Scores) -> list[Contrast | None]:
    """Each change's effect, if effects add up. None for all, if the rows cannot part them."""
    full = np.column_stack([design, np.ones(len(design))])
    if len(full) <= full.shape[1] or np.linalg.matrix_rank(full) < full.shape[1]:
        return [None] * design.shape[1]
    coefficients, noise = _fit(full, np.asarray(scores))
    factors = np.diag(np.linalg.inv(full.T @ full))
    return [
        Contrast(float(change), Noise(noise.variance * factor, noise.degrees), 1 / factor)
        for change, factor in zip(coefficients[:-1], factors[:-1].tolist(), strict=True)
    ]


def combined(alone: Contrast, screened: Contrast) -> Contrast:
    """What the runs with one change say, helped by the screen where that can help.

    It cannot if the two disagree, as when changes interact, or if it is far noisier.
    """
    if not alone.noise.degrees:
        return screened
    disagree = abs(alone.change - screened.change) > 3 * math.hypot(alone.error, screened.error)
    if disagree or screened.error > 4 * alone.error:
        return alone
    precision = alone.precision + screened.precision
    weighted = [(each.precision / precision, each) for each in (alone, screened)]
    parts = [Noise(w**2 * each.noise.variance, each.noise.degrees) for w, each in weighted]
    if not (variance := sum(part.variance for part in parts)):
        return alone
    degrees = variance**2 / sum(part.variance**2 / part.degrees for part in parts)  # Satterthwaite
    change = sum(weight * each.change for weight, each in weighted)
    return Contrast(change, Noise(variance, degrees), precision)
