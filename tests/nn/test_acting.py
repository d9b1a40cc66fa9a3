import numpy as np
import pytest

from tune_rl.nn.compiled.acting import (
    ILLEGAL,
    correlated_normals,
    sample_categorical,
    sample_gaussian,
)
from tune_rl.nn.compiled.mlp import TANH, activate
from tune_rl.nn.compiled.random import new_rng

ROWS = 100_000


def rows_of(*values):
    return np.tile(np.array(values, np.float32), (ROWS, 1))


def shares(actions):
    return np.bincount(actions, minlength=4) / ROWS


def test_categorical_samples_follow_the_softmax():
    actions = sample_categorical(rows_of(ILLEGAL, *np.log([1, 2, 5])), new_rng(0))
    assert shares(actions) == pytest.approx([0, 1 / 8, 2 / 8, 5 / 8], abs=0.007)
    assert 0 not in actions


def test_gaussian_samples_have_their_mean_and_deviation():
    actions = sample_gaussian(rows_of(1, -2, 0, np.log(0.5)), new_rng(0))
    assert actions.mean(0) == pytest.approx([1, -2], abs=0.015)
    assert np.cov(actions.T).ravel() == pytest.approx([1, 0, 0, 0.25], abs=0.02)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_correlated_normals_have_unit_variance_from_the_first_step(correlation):
    memory, rng, steps = np.full((ROWS, 1), np.nan), new_rng(0), []
    for _ in range(3):
        correlated_normals(memory, correlation, rng)
        steps.append(memory[:, 0].copy())
    lags = np.abs(np.subtract.outer(range(3), range(3)))
    assert np.cov(steps) == pytest.approx(correlation**lags, abs=0.02)


def test_the_vectorised_tanh_is_tanh_and_keeps_nan():
    inputs = np.append(np.linspace(-20, 20, 100_001), [np.inf, np.nan]).astype(np.float32)
    outputs = inputs.copy()
    activate(outputs, TANH)
    np.testing.assert_allclose(outputs, np.tanh(inputs), atol=1e-6, rtol=0)
