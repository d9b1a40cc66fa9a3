import math

import numpy as np
import pytest
from scipy import stats

from tests.analysis.scores import CENTRE, bimodal, normal
from tune_rl.analysis.statistics import (
    are_tied,
    confidence_interval,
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
        confidence_level=0.968,  # what 95% expands to for 20 runs
        random_state=1,
    ).confidence_interval
    assert confidence_interval(values) == pytest.approx(tuple(expected), abs=0.5)
    assert confidence_interval([500] * 5) == (500, 500)
    assert confidence_interval([1, 2, 6]) == pytest.approx(
        tuple(stats.ttest_1samp([1, 2, 6], 0).confidence_interval())
    )


@pytest.mark.parametrize(
    ("scores", "seeds"),
    # Fewer than five runs often miss one of two modes altogether, and nothing can know of it then.
    [(normal, seeds) for seeds in (2, 3, 4, 5, 6)] + [(bimodal, seeds) for seeds in (5, 6, 8)],
)
def test_the_interval_holds_the_true_value_as_often_as_it_claims(scores, seeds):
    rng = np.random.default_rng(seeds)
    intervals = [confidence_interval(runs) for runs in scores(rng, (400, seeds))]
    assert np.mean([low <= CENTRE <= high for low, high in intervals]) >= 0.91


def test_probability_of_improvement_counts_a_draw_as_half():
    # Of the six pairs, three are wins, two are draws and one is a loss.
    assert probability_of_improvement([1, 2, 3], [1, 2]) == pytest.approx(4 / 6)
    assert probability_of_improvement([500, 500], [500, 500]) == 0.5


def test_overlapping_samples_are_tied_and_separate_ones_are_not():
    assert are_tied([1, 5, 9, 3, 7], [2, 6, 10, 4, 8])
    assert are_tied([500] * 5, [500] * 5)
    assert not are_tied([1, 5, 9, 3, 7], [21, 25, 29, 23, 27])
    assert not are_tied([20, 22], [500, 500])
    assert not are_tied([500] * 9 + [10], range(400, 410))  # one collapse hides no difference
