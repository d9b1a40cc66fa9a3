import itertools
import math

import numpy as np
import pytest
from scipy import stats as scipy_stats

from tune_rl import stats


def test_interquartile_mean_ignores_lucky_and_unlucky_seeds():
    assert stats.interquartile_mean([1000, 2, 3, -1000, 7]) == 4
    assert stats.interquartile_mean([1, 2, 6]) == 3
    assert math.isnan(stats.interquartile_mean([1, 2, 3, 4, math.nan]))


@pytest.mark.parametrize("count", [1, 4, 7, 10])
def test_interquartile_mean_is_scipys_trimmed_mean(count):
    values = np.random.default_rng(count).normal(size=count)
    assert stats.interquartile_mean(values) == pytest.approx(scipy_stats.trim_mean(values, 0.25))


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (2, (0, 1, 1 / 2)),
        (3, (0, 2, 3 / 4)),
        (6, (0, 5, 31 / 32)),
        (8, (0, 7, 127 / 128)),  # the second lowest would leave 1 - 18 / 256, which is 93%
        (9, (1, 7, 1 - 20 / 512)),
        (20, (5, 14, 1 - 2 * 21_700 / 2**20)),
    ],
)
def test_the_median_s_interval_is_two_order_statistics(count, expected):
    assert stats.median_interval(list(range(count))[::-1]) == pytest.approx(expected)


def test_one_score_has_no_interval_and_many_have_a_narrow_one():
    assert stats.median_interval([3.0]) is None
    assert stats.median_interval([0.0] * 3) == (0, 0, 0.75)
    low, high, confidence = stats.median_interval(range(2000))
    assert (low, high) == (955, 1044)
    assert 0.95 <= confidence < 0.956


def test_the_rank_test_counts_orders():
    assert stats.rank_test(range(2, 8), [0, 1]) == pytest.approx(1 / 28)
    assert stats.rank_test([1, 3, 4], [0, 2]) == pytest.approx(2 / 10)
    assert stats.rank_test([5, 5], [5, 5]) == 1


def test_the_rank_test_is_exact_with_ties():
    first, second = [1, 1, 1, 0, 1, 2], [0, 0, 1, 0]
    ranks = scipy_stats.rankdata(first + second)
    sums = [sum(chosen) for chosen in itertools.combinations(ranks, len(first))]
    expected = np.mean(np.array(sums) >= ranks[: len(first)].sum())
    assert stats.rank_test(first, second) == pytest.approx(expected)


def test_many_runs_are_tested_too():
    assert stats.rank_test(range(30, 130), range(100)) < 1e-6
    assert stats.rank_test([1] * 100, [1] * 100) == 1


def test_all_looks_together_have_five_percent():
    assert sum(map(stats.alpha_for_look, range(1, 10_000))) == pytest.approx(0.05, abs=1e-5)
    assert stats.can_tell_apart(6, 2, stats.alpha_for_look(1))
    assert not stats.can_tell_apart(3, 2, stats.alpha_for_look(1))


def test_a_config_whose_collapses_cost_it_the_lead_is_not_better():
    steady = list(range(470, 490))
    assert stats.is_better([500] * 20, steady, 0.01)
    assert not stats.is_better([500] * 18 + [9, 9], steady, 0.01)


@pytest.mark.parametrize(
    ("scores", "fallen"),
    [
        ([500, 9, 500, 500], [9]),
        ([499, 499, 490, 490], []),
        ([-700, -720, -750, -9000, -710], [-9000]),
        ([500, 500, 500, 250, 9, 500], [250, 9]),
        ([10, 10, 0, 0, 0, 0], [0, 0, 0, 0]),
        ([900, 1000, 1400, 2000, 2500, 3000], []),
        ([0, 0, 0], []),
    ],
)
def test_a_collapse_lies_far_below_the_other_runs(scores, fallen):
    assert stats.collapses(scores) == fallen


def test_the_interval_of_a_mean_by_hand():
    assert stats.mean_interval([1, 2, 3]) == pytest.approx((2 - 2.4841, 2 + 2.4841, 0.95), abs=1e-4)
    assert stats.mean_interval([1]) is None
