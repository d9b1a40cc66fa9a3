"""Running means and deviations, and a summary of rows that keeps their outliers apart.

Moments are [3, size]: the count, the mean, and the sum of squared deviations from it.
A summary is [3 + 2 * TAIL, size]: the moments of all but each column's `TAIL` highest and lowest
values, and then those values, from the outside in. So an outlier can be left out afterwards, even
if it came first or from another worker.
"""

import math

import numpy as np

from tune_rl.arrays import Array
from tune_rl.nn.compiled.checks import check_width
from tune_rl.nn.compiled.jit import kernel

TAIL = 16
HIGHEST, LOWEST = 3, 3 + TAIL  # the first row of each tail
OUTLIER_DEVIATIONS = 20.0
# Smaller differences are rounding errors: of a float32 value, or of float64 arithmetic near 1.
RELATIVE_NOISE, ABSOLUTE_NOISE = 1e-7, 1e-14


@kernel
def add_value(moments: Array, column: int, value: float) -> None:
    """Welford's update, in place."""
    gap = value - moments[1, column]
    moments[0, column] += 1
    moments[1, column] += gap / moments[0, column]
    moments[2, column] += gap * (value - moments[1, column])


@kernel
def add_moments(moments: Array, column: int, count: float, mean: float, squares: float) -> None:
    """Adds those of other rows, in place (Chan, Golub and LeVeque 1979)."""
    if count:
        gap, share = mean - moments[1, column], count / (moments[0, column] + count)
        moments[2, column] += squares + gap * gap * moments[0, column] * share
        moments[1, column] += gap * share
        moments[0, column] += count


@kernel
def deviation_of(moments: Array, column: int) -> float:
    """0 if the values differ only by rounding errors."""
    deviation = math.sqrt(moments[2, column] / max(moments[0, column], 1.0))
    noise = RELATIVE_NOISE * abs(moments[1, column]) + ABSOLUTE_NOISE
    return deviation if deviation >= noise else 0.0


@kernel
def keep_extreme(
    summary: Array, start: int, end: int, column: int, value: float, sign: int
) -> float:
    """Sorts `value` into those rows, highest first if `sign` is 1. Returns the value left over."""
    if sign * value > sign * summary[end - 1, column]:
        for row in range(start, end):
            if sign * value > sign * summary[row, column]:
                value, summary[row, column] = summary[row, column], value
    return value


def empty_summary(size: int) -> Array:
    summary = np.zeros((LOWEST + TAIL, size))
    summary[HIGHEST:LOWEST], summary[LOWEST:] = -np.inf, np.inf
    return summary


@kernel
def with_rows(summary: Array, rows: Array) -> Array:
    """A new summary, which also covers the first columns of `rows`, except for infinities."""
    result = summary.copy()
    for row in range(len(rows)):
        for column in range(result.shape[1]):
            value: float = np.float64(rows[row, column])
            if not math.isinf(value):
                value = keep_extreme(result, HIGHEST, LOWEST, column, value, 1)
            if not math.isinf(value):
                value = keep_extreme(result, LOWEST, LOWEST + TAIL, column, value, -1)
            if not math.isinf(value):
                add_value(result, column, value)
    return result


@kernel
def merge_summaries(first: Array, second: Array) -> Array:
    check_width(second, first.shape[1])
    merged = with_rows(first, second[HIGHEST:])
    for column in range(merged.shape[1]):
        add_moments(merged, column, second[0, column], second[1, column], second[2, column])
    return merged


@kernel
def robust_moments(summary: Array) -> Array:
    """The moments of all the rows, with each outlier in the tails replaced by the mean."""
    moments = summary[:HIGHEST].copy()
    for column in range(summary.shape[1]):
        spread = deviation_of(summary, column) if summary[0, column] >= TAIL else 0.0
        limit = OUTLIER_DEVIATIONS * spread if spread else np.inf
        centre = summary[1, column] if summary[0, column] else summary[HIGHEST, column]
        count = total = squares = 0.0
        for row in range(HIGHEST, len(summary)):
            if not math.isinf(summary[row, column]):
                gap = summary[row, column] - centre
                gap = gap if abs(gap) <= limit else 0.0
                count, total, squares = count + 1, total + gap, squares + gap * gap
        if count:
            mean = total / count
            add_moments(moments, column, count, centre + mean, max(squares - total * mean, 0.0))
    return moments
