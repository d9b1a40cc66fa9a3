import math

import pytest

from tests.search.made_up import STEPS, advice, play, roles
from tune_rl.config.ranges import Range
from tune_rl.records.history import Sweep
from tune_rl.registry import ALGORITHMS
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.candidates import auto_strategy
from tune_rl.search.space.fitting import fitted_search, on_one_core
from tune_rl.search.space.priors import search_prior_of
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.moves import moved

LONGER = {"gamma": [0.9, 0.99, 0.999, 0.9999], "lambda": [0.8, 0.9, 0.95, 0.98]}
MOVES = {
    "longer horizon": LONGER,
    "lower rate": {"lr": [1e-3, 1e-4, 1e-5]},
    "higher rate": {"lr": [1e-3, 1e-2, 1e-1]},
    "more epochs": {"num_sgd_iter": [10, 20]},
}


@pytest.mark.parametrize(
    ("rungs", "current", "reached"),
    [
        ([1e-4, 1e-3, 1e-2], 4e-4, 1e-2),  # nearer by ratio to the second rung
        ([1e-2, 1e-3, 1e-4], 0.5, 1e-3),
        ([1e-2, 1e-3, 1e-4], 2e-4, None),
        ([0.0, 0.9], 0.2, 0.9),
        ([[64, 64], [256, 256]], [32], [256, 256]),
        ([1, 100], None, 100),
        ([None, 10, 100], 20, 100),
    ],
)
def test_a_move_goes_one_rung_on_from_the_nearest(rungs, current, reached):
    expected = reached and {"kept": 1, "key": reached}
    assert moved({"kept": 1}, {"key": rungs}, current, math.nan) == expected


@pytest.mark.parametrize(
    ("episode_length", "reached"),
    [
        (50, None),
        (150, {"gamma": 0.999, "lambda": 0.95}),
        (1000, {"gamma": 0.9999, "lambda": 0.98}),
        (math.nan, {"gamma": 0.999, "lambda": 0.95}),
    ],
)
def test_the_length_of_episodes_bounds_the_horizon(episode_length, reached):
    assert moved({}, LONGER, 0.99, episode_length) == reached


def searched(score, budget=32, **options):
    """A search of PPO whose portfolio differs only in a key that does not matter."""
    ranges = {"clip_param": Range("uniform", (0.1, 0.3))}
    portfolio = [{"clip_param": 0.1 + n / 100} for n in range(10)]
    search = AlgorithmSearch(
        "ppo", STEPS, {"env": "CartPole-v1", "lr": 1e-3}, ranges, portfolio, MOVES
    )
    strategy = auto_strategy(
        Sweep(), Setup(STEPS), Budget(1.15 * STEPS, budget * STEPS), [search], 0
    )
    lengths = {"more": lambda run: {"episode_len_mean": 1000}}
    return play(strategy, lambda run: score(run.values), **lengths, **options)


def wants_three_moves(values):
    gains = [values.get("gamma", 0.99) > 0.999, math.log10(values.get("lr", 1e-3)) + 3]
    return 10 + sum(gains) - (values.get("num_sgd_iter") == 20) + ("clip_param" in values) / 10


@pytest.mark.parametrize("slots", [1, 2, 8])
def test_moves_that_help_are_combined_and_the_best_is_made_again(slots):
    config = advice(searched(wants_three_moves, budget=48, slots=slots))["config"]
    assert (config["gamma"], config["lr"], config.get("num_sgd_iter")) == (0.9999, 0.1, None)


def test_a_move_whose_gain_comes_late_is_not_pruned_at_the_first_rung():
    def shape(run, steps):
        return 0.01 if "gamma" in run.values and steps < STEPS / 2 else 1

    search = searched(lambda values: 10 + 5 * ("gamma" in values), shape=shape)
    assert advice(search)["config"]["gamma"] == 0.9999


def test_an_unbeaten_default_is_recommended_and_the_search_goes_on_looking():
    search = searched(lambda values: 10 - len(values))
    found = advice(search)
    assert (found["verdict"], len(found["scores"])) == ("default", 7)
    assert {role.move for role in roles(search)} >= set(MOVES)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_rung_of_every_move_is_a_config_whose_keys_all_take_effect(algorithm):
    experience = search_prior_of(algorithm)
    env = "Pendulum-v1" if "noise_correlation" in experience.ranges else "CartPole-v1"
    search = fitted_search(algorithm, on_one_core(algorithm, {"env": env}, []), None, 100_000)
    assert search.moves == experience.moves
    assert len(search.moves) >= 7
    for ladder in search.moves.values():
        for rung in zip(*ladder.values(), strict=True):
            assert search.count_ineffective_keys(dict(zip(ladder, rung, strict=True))) == 0, rung


def test_no_move_changes_what_the_user_has_fixed():
    config = {"env": "CartPole-v1", "lambda": 0.5, "lr": 1e-3}
    moves = fitted_search("ppo", config, None, 100_000).moves
    assert list(moves["longer horizon"]) == ["gamma"]
    assert not {"lower rate", "smoother noise"} & set(moves)
