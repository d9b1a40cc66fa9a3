import math

import gymnasium
import pytest

from tests.trainers import small
from tune_rl import ConfigError, run_sweep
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


def test_a_repeated_score_is_neither_a_plateau_nor_a_target_reached():
    def reasons(stopper, scores):
        results = (
            {"timesteps_total": step, "score_timesteps": measured, "score": scores[measured]}
            for step in range(100, 800, 100)
            for measured in [max(each for each in scores if each <= step)]
        )
        return [each["timesteps_total"] for each in results if stopper.reason("a", each)]

    assert reasons(stop_when(plateau=200), {100: 1, 400: 2, 700: 2}) == [700]
    assert reasons(stop_when(score=5), {0: 9, 400: 2, 600: 5}) == [600]


@pytest.mark.parametrize("early", [{"score": 10}, {"plateau": 100}])
def test_a_trial_that_ends_early_keeps_its_score_for_the_rest_of_score_auc(early):
    stopper = stop_when(timesteps=1000, **early)
    # As after a resume, which shows the stopper the results so far.
    stopper.reason("a", {"timesteps_total": 200, "score": math.nan, "score_auc": math.nan})
    stopper.reason("a", {"timesteps_total": 300, "score": 12, "score_auc": 12})
    result = {"timesteps_total": 400, "score": 10, "score_auc": 11}
    assert stopper("a", result)
    assert result["score_auc"] == (12 + 7 * 10) / 8
    result = {"timesteps_total": 1024, "score": 10, "score_auc": 3}
    assert stopper("b", result)
    assert result["score_auc"] == 3


class Ladder(gymnasium.Env):
    """Episodes of one step. Each pays `rise` more than the one before, up to `top`."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config):
        self.pay, (self.rise, self.top) = 0, config["curve"]

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.pay = min(self.pay + self.rise, self.top)
        return 0, float(self.pay), True, False, {}


@pytest.mark.slow
def test_score_auc_ranks_first_the_trial_that_solved_the_task_first(local_ray, tmp_path):
    climbing = {"training_only": [], "reuse_env": True}  # one rung for each evaluation
    config = small("ppo", evaluation_duration=1, evaluation_config=climbing)
    summary = run_sweep(
        {"algorithm": "ppo", "env": "tests.search.test_stopping:Ladder", "timesteps": 8 * 64},
        tmp_path,
        metric="score_auc",
        stop={"score": 10},
        config={key: value for key, value in config.items() if key != "env"},
        space={"env_config.curve": {"grid": [[4.5, 9], [5, 10]]}},
        tracking={"mlflow": False},
        progress=False,
    )
    ranked = [(trial["timesteps_total"], trial["metric_value"]) for trial in summary["trials"]]
    assert ranked == [(128, (5 + 7 * 10) / 8), (512, (4.5 + 7 * 9) / 8)]


@pytest.mark.parametrize("arguments", [{}, {"score": 1, "min_gain": 1}, {"plateau": 0}])
def test_settings_without_effect_are_refused(arguments):
    with pytest.raises(ConfigError):
        stop_when(**arguments)
