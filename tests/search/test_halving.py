import math

import pytest
from ray import tune
from ray.tune.experiment import Trial

from tests.search.toys import Recorder, run_toy
from tune_rl import ConfigError
from tune_rl.search import asha


def steps_survived(scheduler, name, score, config=None, every=100, mode="max"):
    """Runs one trial whose score at a step is `score(step)`."""
    scheduler.set_search_properties(None, mode)
    trial = Trial("toy", stub=True, trial_id=name, config=config)
    scheduler.on_trial_add(None, trial)
    for step in range(every, 10**6, every):
        result = {"timesteps_total": step, "score": score(step)}
        if scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
            return step
    raise AssertionError("never stopped")


def test_trials_are_pruned_at_rungs_of_environment_steps():
    scheduler = asha(max_timesteps=1000)
    assert scheduler.rungs == [200, 600]
    assert steps_survived(scheduler, "good", lambda step: 10) == 1000
    assert steps_survived(scheduler, "equal", lambda step: 10) == 1000
    assert steps_survived(scheduler, "bad", lambda step: 1) == 200
    assert steps_survived(scheduler, "fading", lambda step: 11 if step < 400 else 1) == 600


def test_lower_can_be_better():
    scheduler = asha(1000)
    assert steps_survived(scheduler, "first", lambda step: 5, mode="min") == 1000
    assert steps_survived(scheduler, "high", lambda step: 9, mode="min") == 200


@pytest.mark.parametrize(
    "config",
    [
        {"learning_starts": 300},
        {"lr_schedule": {"steps": 1000, "warmup_fraction": 0.3}},
        {"lr_schedule": [[0, 0], [300, 1e-3], [1000, 0]]},
        {"learning_starts": 150, "lr_schedule": {"steps": 1000, "warmup_fraction": 0.1}},
    ],
)
def test_the_grace_period_covers_warm_up_and_learning_starts(config):
    scheduler = asha(1000)
    steps_survived(scheduler, "good", lambda step: 10)
    assert steps_survived(scheduler, "slow", lambda step: 1, config) == 600


def test_a_trial_is_judged_once_it_has_a_score_and_not_before():
    scheduler = asha(1000)
    steps_survived(scheduler, "good", lambda step: 10)
    assert steps_survived(scheduler, "late", lambda s: 20 if s > 300 else math.nan) == 1000
    assert steps_survived(scheduler, "late and bad", lambda s: 1 if s > 300 else math.nan) == 400


@pytest.mark.parametrize(("metric", "pruned_at"), [("score", 400), ("episode_reward_mean", 200)])
def test_a_rung_waits_for_a_new_measurement(metric, pruned_at):
    scheduler = asha(1000)
    scheduler.set_search_properties(metric, "max")

    def survived(name, first, later, every):
        trial = Trial("toy", stub=True, trial_id=name)
        for step in range(100, 1001, 100):
            measured = max(step - step % every, 100)
            result = {"timesteps_total": step, "score_timesteps": measured}
            result[metric] = first if measured == 100 else later
            if scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
                return step
        raise AssertionError("never stopped")

    assert survived("good", 10, 10, every=100) == 1000
    assert survived("bad", 1, 1, every=400) == pruned_at
    if metric == "score":
        assert survived("better by now", 1, 20, every=400) == 1000


def test_a_result_that_passes_two_rungs_counts_at_both():
    scheduler = asha(1000)
    steps_survived(scheduler, "long iterations", lambda step: 10, every=700)
    assert steps_survived(scheduler, "bad", lambda step: 1) == 200


def test_bad_arguments_are_named():
    with pytest.raises(ConfigError, match="grace_timesteps"):
        asha(100, grace_timesteps=200)
    with pytest.raises(ConfigError, match="reduction_factor"):
        asha(100, reduction_factor=1)


@pytest.mark.slow
def test_rungs_survive_a_resume_of_tune_run(local_ray, tmp_path):
    options = {"config": {"lr": tune.grid_search([9, 1, 2])}, "max_concurrent_trials": 1}
    first_is_done = Recorder(lambda trials: trials[0].is_finished())
    run_toy(tmp_path, scheduler=asha(1000), callbacks=[first_is_done], **options)
    assert {result["lr"] for result in first_is_done.results} == {9}

    analysis = run_toy(
        tmp_path, scheduler=asha(1000), callbacks=[Recorder()], resume=True, **options
    )
    steps = {t.config["lr"]: t.last_result["timesteps_total"] for t in analysis.trials}
    assert steps == {9: 1000, 1: 200, 2: 200}
