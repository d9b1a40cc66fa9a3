import pytest

from tune_rl.registry import ALGORITHMS
from tune_rl.search.space.fitting import fitted_search, on_one_core
from tune_rl.search.space.priors import search_prior_of


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_search_has_the_whole_portfolio(algorithm):
    """A value that the space no longer holds, or that the config refuses, would be dropped."""
    steps, experience = 100_000, search_prior_of(algorithm)
    env = "CartPole-v1" if "noise_correlation" not in experience.ranges else "Pendulum-v1"
    known = [experience.for_steps(each, steps) for each in experience.portfolio]

    search = fitted_search(algorithm, on_one_core(algorithm, {"env": env}, []), None, steps)

    assert len(known) >= 6
    assert list(map(search.repaired, search.portfolio)) == known
    assert all(set(values) == set(search.ranges) for values in known)
