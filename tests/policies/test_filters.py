import numpy as np
import pytest

from tune_rl.policies.filters import ObservationFilter, RewardFilter, merge_moments, moments_of


def test_merged_moments_are_those_of_all_rows():
    first, second = np.array([[1.0], [3.0]]), np.array([[5.0], [7.0], [9.0]])
    first, second = moments_of(first, 1), moments_of(second, 1)
    assert merge_moments(first, second).ravel().tolist() == [5, 5, 40]
    assert merge_moments(np.zeros((3, 1)), first).ravel().tolist() == [2, 2, 2]


def test_observations_are_standardised_and_clipped_but_a_mask_and_nan_stay():
    scale = ObservationFilter(1)
    assert scale(np.float32([[1, 7], [5, 8]]), update=True).tolist() == [[-1, 7], [1, 8]]
    found = scale(np.float32([[4, 0], [99, 0], [-99, 0], [np.nan, 0]]), update=False)
    np.testing.assert_array_equal(found[:, 0], [0.5, 10, -10, np.nan])
    with pytest.raises(ValueError, match="2 entries, too few"):
        ObservationFilter(3)(found, update=False)


def test_a_worker_keeps_what_it_has_not_yet_reported():
    driver, worker = ObservationFilter(1), ObservationFilter(1)
    worker(np.float32([[1], [3]]), update=True)
    driver.merge(worker.take_delta())
    worker(np.float32([[5]]), update=True)
    worker.set_moments(driver.moments)
    driver.merge(worker.take_delta())
    assert worker.moments.ravel().tolist() == driver.moments.ravel().tolist() == [3, 3, 8]


def scaled(*rewards, ends=False):
    no, scale = np.zeros(len(rewards), bool), RewardFilter()
    flags = {"terminateds": no | ends, "truncateds": no, "streams": no.astype(int)}
    scale.observe_returns({"rewards": np.float32(rewards), **flags}, gamma=0.5)
    return scale(np.float32(rewards))


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_rewards_are_scaled_by_the_deviation_of_returns_and_clipped(unit):
    assert scaled(2 * unit, 5 * unit) == pytest.approx([1, 2.5])  # returns 2 and 6
    assert scaled(*[0] * 99, -unit)[-1] == -5
    assert scaled(0, 0).tolist() == [0, 0]


def test_rewards_that_hardly_differ_are_not_all_clipped():
    assert scaled(999, 1001, ends=True) == pytest.approx([999 / 250, 1001 / 250])


def test_tiny_observations_are_standardised_and_rounding_errors_are_not():
    scale = ObservationFilter(3)
    found = scale(np.float32([[1e-9, 1e-16, 7], [3e-9, -1e-16, 7]]), update=True)
    np.testing.assert_allclose(found, [[-1, 0, 0], [1, 0, 0]], atol=0.02)


def test_undoing_the_filter_leaves_pixels_and_a_mask():
    scale = ObservationFilter(2)
    scale.pixels = (slice(1, 2),)
    scale(np.float32([[1, 0, 1], [5, 200, 0]]), update=True)  # a mean of 3, a deviation of 2
    assert scale.undone(np.float32([[0.5, 90, 1]])).tolist() == [[4, 90, 1]]
