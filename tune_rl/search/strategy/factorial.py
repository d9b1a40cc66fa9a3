"""A factorial experiment: which changes its runs make, and the linear model of their scores.

Every run takes a value of every factor, so it informs them all. Effects add up, except that the
peak rate and its schedule interact. benchmarks/effects.py tests the error rates.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tune_rl.arrays import Array
from tune_rl.search.strategy.changes import Change, Factor
from tune_rl.stats import student_quantile

RunChanges = frozenset[Change]  # the changes of one run

_CANDIDATE_RUNS = 500
_RESAMPLES = 2000
_RIDGE = 0.01  # so that a design which cannot yet tell all effects apart has an inverse
_ROUNDING = 1e-9  # of the largest score: no smaller difference is clear


class Contrast(NamedTuple):
    mean: float
    interval: list[float] | None  # None if too few runs are left to tell the noise

    @property
    def is_clear(self) -> bool:
        return bool(self.interval and not self.interval[0] <= 0 <= self.interval[1])


class Design:
    """Its columns are the kept config's mean, each change's effect, and the interaction."""

    def __init__(self, factors: Sequence[Factor], has_interaction: bool) -> None:
        self.factors, self._has_interaction = factors, has_interaction
        changes = [change for factor in factors for change in factor.changes]
        self._columns = {change: index for index, change in enumerate(changes)}
        self._log_rates = np.array([change.log_rate for change in changes])
        rows = self.matrix([[], *([change] for change in changes)])
        self.alone = dict(zip([None, *changes], rows, strict=True))  # the row of only that change

    def matrix(self, runs: Sequence[Collection[Change]]) -> Array:
        made = np.zeros((len(runs), len(self._columns)))
        for row, changes in enumerate(runs):
            made[row, [self._columns[change] for change in changes]] = 1
        return self._with_other_columns(made)

    def _with_other_columns(self, made: Array) -> Array:
        logs = made * self._log_rates  # at most two in a row are not 0, and this is their product
        interaction = (logs.sum(1) ** 2 - (logs**2).sum(1)) / 2 * self._has_interaction
        return np.column_stack([np.ones(len(made)), made, interaction])

    def next_runs(
        self, runs: Sequence[RunChanges], weights: Mapping[Change, float], rng: np.random.Generator
    ) -> Iterator[RunChanges]:
        """Random runs, first the one that most lowers the weighted sum of the effects' variances.

        That is a greedy A-optimal design (Atkinson et al. 2007). A change with no weight given is
        never made.
        """
        made = np.zeros((_CANDIDATE_RUNS, len(self._columns) + 1))  # the last column is discarded
        for factor in self.factors:
            options = [-1, *(self._columns[c] for c in factor.changes if c in weights)]
            made[np.arange(len(made)), rng.choice(options, len(made))] = 1
        candidates, known = self._with_other_columns(made[:, :-1]), self.matrix(runs)
        moved = candidates @ np.linalg.inv(known.T @ known + _RIDGE * np.eye(known.shape[1]))
        by_column = np.array([0, *(weights.get(change, 0) for change in self._columns), 0])
        gains = moved**2 @ by_column / (1 + np.sum(moved * candidates, axis=1))
        for row in np.argsort(-gains.round(9), kind="stable"):
            yield frozenset(change for change, index in self._columns.items() if made[row, index])


class Fit:
    """Least squares. The intervals between all values of each factor hold together at `1 - alpha`.

    Their width comes from resampling the residuals (Westfall and Young 1993), since scores that
    collapse or take two values are far from normal.
    """

    def __init__(
        self, design: Design, runs: Sequence[RunChanges], scores: Sequence[float], alpha: float
    ) -> None:
        self._alone, self._matrix = design.alone, design.matrix(runs)
        self._inverse = np.linalg.pinv(self._matrix, 1e-9)
        self._coefficients = self._inverse @ np.asarray(scores)
        self._degrees = len(runs) - round(float(np.trace(self._inverse @ self._matrix)))
        self._rounding = _ROUNDING * max(map(abs, scores))
        residuals = np.asarray(scores) - self._matrix @ self._coefficients
        self._deviation = math.sqrt(residuals @ residuals / max(self._degrees, 1))
        self._critical = self._critical_value(design.factors, residuals, alpha)

    def _is_estimable(self, contrast: Array) -> bool:
        return bool(np.abs(contrast @ self._inverse @ self._matrix - contrast).max() < 1e-6)

    def _critical_value(self, factors: Sequence[Factor], residuals: Array, alpha: float) -> float:
        """The t-statistic that the largest of all pairs exceeds by chance with that probability."""
        levels = ([self._alone[c] for c in (None, *f.changes)] for f in factors)
        pairs = (a - b for rows in levels for a, b in itertools.combinations(rows, 2))
        contrasts = [pair @ self._inverse for pair in pairs if self._is_estimable(pair)]
        if not (self._degrees and contrasts):
            return math.inf
        if self._deviation <= self._rounding:
            return 0.0
        draws = np.random.default_rng(0).choice(residuals, (_RESAMPLES, len(residuals)))
        left = draws - draws @ self._inverse.T @ self._matrix.T
        deviations = np.sqrt(np.sum(left**2, axis=1) / self._degrees)
        units = np.transpose(contrasts) / np.linalg.norm(contrasts, axis=1)
        is_noisy = deviations > 1e-6 * self._deviation  # a draw may repeat one residual
        largest = np.abs(draws @ units).max(axis=1)[is_noisy] / deviations[is_noisy]
        student = student_quantile(self._degrees, alpha)  # of a single pair
        return float(max(np.quantile(largest, 1 - alpha), student))

    def _estimate(self, contrast: Array, critical: float) -> Contrast | None:
        if not self._is_estimable(contrast):
            return None
        mean = float(contrast @ self._coefficients)
        if not math.isfinite(critical):
            return Contrast(mean, None)
        error = self._deviation * float(np.linalg.norm(contrast @ self._inverse))
        reach = max(critical * error, self._rounding)
        return Contrast(mean, [mean - reach, mean + reach])

    def difference(self, change: Change | None, other: Change | None = None) -> Contrast | None:
        """The score with one value of a factor, less that with another. None is the kept value.

        There is no result if the runs cannot tell that from other effects.
        """
        return self._estimate(self._alone[change] - self._alone[other], self._critical)

    def score(self, change: Change | None) -> Contrast | None:
        """The score of the base config with only that change, with a 95% interval of its own."""
        critical = student_quantile(self._degrees) if self._degrees else math.inf
        return self._estimate(self._alone[change], critical)
