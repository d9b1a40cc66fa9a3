import numpy as np
import pytest

from tune_rl._ray.bandit import select_by_bandit
from tune_rl.config.ranges import Range
from tune_rl.search.adapters.mutation import mutate

RANGES = {
    "gamma": Range("uniform", (0.9, 0.999)),
    "lr": Range("loguniform", (1e-5, 1e-2)),
    "entropy_coeff": Range("uniform", (0.0, 0.01)),
    "n_step": Range("randint", (1, 6)),
    "train_batch_size": Range("lograndint", (1, 513)),
    "num_sgd_iter": Range("choice", (16, 1, 4)),
    "shape": Range("choice", ("linear", "cosine")),
}
LOWEST = {key: min(span.extremes) for key, span in RANGES.items()}


@pytest.mark.parametrize("resample_probability", [0, 0.25, 1])
def test_a_thousand_mutations_keep_bounds_and_types(resample_probability):
    rng, values = np.random.default_rng(0), LOWEST
    seen = {key: set() for key in RANGES}
    for _ in range(1000):
        values = mutate(values, RANGES, rng, resample_probability)
        for key, span in RANGES.items():
            assert type(values[key]) is type(LOWEST[key])
            assert min(span.extremes) <= values[key] <= max(span.extremes)
            seen[key].add(values[key])
    assert seen["n_step"] == {1, 2, 3, 4, 5}
    assert seen["num_sgd_iter"] == {1, 4, 16}
    assert max(seen["gamma"]) > 0.99


def test_nothing_sticks_at_zero_or_one():
    for seed in range(10):
        mutated = mutate(LOWEST, RANGES, np.random.default_rng(seed), 0)
        assert mutated["n_step"] == 2
        assert mutated["train_batch_size"] >= 2
        assert mutated["entropy_coeff"] == pytest.approx(0.001)
        assert mutated["lr"] == pytest.approx(1e-5 * 1000**0.1)


def test_the_bandit_goes_where_the_gains_were():
    rng = np.random.default_rng(0)
    observations = [[step, rng.random(), x, -abs(x - 0.8)] for step, x in enumerate(rng.random(40))]
    (position,) = select_by_bandit(observations, [], 39, 0.5)
    assert position > 0.5


def test_a_quantised_value_moves_and_stays_on_its_grid():
    ranges = {"share": Range.parse("share", "quniform", [0, 1, 0.5])}
    rng, values, seen = np.random.default_rng(0), {"share": 0.0}, set()
    for _ in range(1000):
        before, values = values, mutate(values, ranges, rng, 0)
        assert abs(values["share"] - before["share"]) == 0.5
        seen.add(values["share"])
    assert seen == {0, 0.5, 1}
