import math

import numpy as np
import pytest
from scipy import stats

from tune_rl.analysis.statistics import (
    are_tied,
    bootstrap_interval,
    interquartile_mean,
    probability_of_improvement,
)


def test_interquartile_mean_ignores_lucky_and_unlucky_seeds():
    assert interquartile_mean([1000, 2, 3, -1000, 7]) == 4
    assert interquartile_mean([1, 2, 6]) == 3
    assert math.isnan(interquartile_mean([1, 2, 3, 4, math.nan]))


@pytest.mark.parametrize("count", [1, 4, 7, 10])
def test_interquartile_mean_is_scipys_trimmed_mean(count):
    values = np.random.default_rng(count).normal(size=count)
    assert interquartile_mean(values) == pytest.approx(stats.trim_mean(values, 0.25))


def test_interval_agrees_with_scipy():
    values = np.random.default_rng(0).normal(100, 10, size=20)
    expected = stats.bootstrap(
        (values,),
        lambda rows, axis: stats.trim_mean(rows, 0.25, axis=axis),
        method="percentile",
        random_state=1,
    ).confidence_interval
    assert bootstrap_interval(values) == pytest.approx(tuple(expected), abs=0.5)
    assert bootstrap_interval([500] * 5) == (500, 500)


def test_probability_of_improvement_counts_a_draw_as_half():
    # Of the six pairs, three are wins, two are draws and one is a loss.
    assert probability_of_improvement([1, 2, 3], [1, 2]) == pytest.approx(4 / 6)
    assert probability_of_improvement([500, 500], [500, 500]) == 0.5


def test_overlapping_samples_are_tied_and_separate_ones_are_not():
    assert are_tied([1, 5, 9, 3, 7], [2, 6, 10, 4, 8])
    assert are_tied([500] * 5, [500] * 5)
    assert not are_tied([1, 5, 9, 3, 7], [21, 25, 29, 23, 27])
