import math

import pytest

from tune_rl import ConfigError
from tune_rl.search import stop_when


def stops_at(stopper, scores, trained_from=0):
    for index, score in enumerate(scores, start=1):
        trained = max(index * 100 - trained_from, 0)
        result = {"timesteps_total": index * 100, "score": score}
        result["info"] = {"num_steps_trained": trained}
        if stopper("trial", result):
            return index * 100, result["stop_reason"]
    return None


def test_the_first_condition_that_holds_ends_the_trial():
    stopper = stop_when(timesteps=400, score=10)
    assert stops_at(stopper, [math.nan, 5, 10]) == (300, "reached the target score of 10")
    assert stops_at(stopper, [1] * 9) == (400, "reached 400 steps")


def test_a_plateau_counts_from_the_last_real_gain():
    assert stops_at(stop_when(plateau=200), [1, 2, 2, 3, 1, 3]) == (600, "no gain for 200 steps")
    assert stops_at(stop_when(plateau=200, min_gain=1), [1, 1.5, 2, 9])[0] == 300
    assert stops_at(stop_when(plateau=200), [1, 2, 3, 4, 5, 6]) is None


def test_a_plateau_does_not_begin_before_learning_or_without_a_score():
    assert stops_at(stop_when(plateau=200), [1] * 9, trained_from=400)[0] == 700
    assert stops_at(stop_when(plateau=200), [math.nan] * 4 + [1] * 5)[0] == 700


@pytest.mark.parametrize("arguments", [{}, {"score": 1, "min_gain": 1}, {"plateau": 0}])
def test_settings_without_effect_are_refused(arguments):
    with pytest.raises(ConfigError):
        stop_when(**arguments)
