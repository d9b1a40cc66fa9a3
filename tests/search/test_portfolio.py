import itertools

import pytest

from tune_rl.algorithms.registry import ALGORITHMS
from tune_rl.search.candidates import Search
from tune_rl.search.portfolio import experience_of


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_search_starts_with_the_whole_portfolio(algorithm):
    """A value that the space no longer holds, or that the config refuses, would be dropped."""
    steps, experience = 100_000, experience_of(algorithm)
    env = "Pendulum-v1" if "tau" in experience.ranges else "CartPole-v1"
    known = [experience.fixed | experience.for_steps(each, steps) for each in experience.portfolio]

    draws = Search.plan(algorithm, {"env": env}, None, steps).draws(steps, seed=0, tried=[])

    assert len(known) >= 6
    assert list(itertools.islice(draws, len(known))) == known
