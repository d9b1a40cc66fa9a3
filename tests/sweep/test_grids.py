"""What a search does differently on small images."""

import gymnasium as gym
import numpy as np
import pytest

from tests.toys import Noise
from tune_rl.sweep.file.reading import read_plan


def board(side):
    return Noise(
        {"spaces": (gym.spaces.Box(0, 1, (side, side, 2), np.uint8), gym.spaces.Discrete(3))}
    )


def plan_for(side=8, **sweep):
    return read_plan(
        {"env": f"{__name__}:board", "config": {"env_config": {"side": side}}} | sweep, {}
    )


@pytest.mark.parametrize(
    ("algorithm", "side", "is_searched"),
    [("pqn", 8, True), ("ppo", 8, True), ("ppo", 40, False), ("dqn", 8, False)],
)
def test_the_network_is_searched_where_there_is_a_space_for_it(algorithm, side, is_searched):
    search = plan_for(side, algorithm=algorithm).searches[algorithm]
    for key in ("model.conv_filters", "model.fcnet_hiddens"):
        assert (key in search.ranges) == (key in search.portfolio[0]) == is_searched


def test_a_time_limit_alone_buys_long_runs_of_the_fast_algorithms():
    plan = plan_for(algorithm="auto", time_budget_s=9000)
    assert plan.settings.algorithms == ["pqn", "ppo"]
    assert plan.long_run.steps > 10_000_000
    assert plan_for(algorithm="dqn", time_budget_s=9000).settings.algorithms == ["dqn"]


@pytest.mark.parametrize("more", [{"timesteps": 100_000}, {"budget": 8}])
def test_what_the_user_has_set_stays(more):
    assert (
        plan_for(**{"algorithm": "pqn", "time_budget_s": 9000} | more).settings.timesteps == 100_000
    )
