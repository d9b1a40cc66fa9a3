import math

import numpy as np
import pytest

from tune_rl.records.estimates import estimate_configs
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.roles import DEFAULT, Role
from tune_rl.records.scores import Scores


def add(sweep, name, *results, repeat=0, task=0, status="finished"):
    """Each result is a score, or a dict of metrics. They are evenly spread over 100 steps."""
    role = Role(name, stage="race" if repeat else "search", repeat=repeat, task=task, steps=100)
    sweep.start(trial := Trial(f"{name}-{repeat}-{task}", role))
    for number, result in enumerate(results, 1):
        metrics = result if isinstance(result, dict) else {"score": result}
        sweep.record(trial, {"timesteps_total": 100 * number // len(results)} | metrics)
    sweep.end(trial, status)
    return trial


def estimated(sweep):
    return estimate_configs(Scores(sweep), sweep.trials.values())


def test_a_lead_shrinks_towards_the_default_by_hand():
    sweep = Sweep()
    for repeat, score in enumerate([9, 11]):
        add(sweep, DEFAULT, score, repeat=repeat)
    add(sweep, "a", 14)
    # The best is 3 above the median, so the seeds' variance is (1 + 1 + 9) / 2. The prior's is 16.
    found, share = estimated(sweep), 16 / (16 + 5.5)
    assert found["a"].mean - found[DEFAULT].mean == pytest.approx(4 * share)
    assert found["a"].error == pytest.approx(math.sqrt(5.5 * share))
    assert (found[DEFAULT].error, found[DEFAULT].seeds) == (pytest.approx(math.sqrt(2.75)), 2)


def test_three_good_seeds_outweigh_one_that_is_a_little_better():
    sweep = Sweep()
    for name, scores in {DEFAULT: [0, 10, 5], "steady": [13, 9, 11], "once": [11.5]}.items():
        for repeat, score in enumerate(scores):
            add(sweep, name, score, repeat=repeat)
    assert list(estimated(sweep)) == ["steady", "once", DEFAULT]


def test_a_failure_counts_as_the_worst_score_seen_on_its_task():
    sweep = Sweep(mode="min")
    add(sweep, "a", 70, 5)
    add(sweep, "a", 900, task=1)
    assert Scores(sweep).of_repeat([add(sweep, "b", status="failed")]) == 70
    assert list(estimated(sweep)) == ["a"]


def test_a_repeated_score_is_no_measurement():
    results = [{"score": 3, "score_error": 0.5, "score_timesteps": at} for at in (25, 25, 75, 75)]
    trial = add(Sweep(), "a", *results)
    assert [(each.step, each.error) for each in trial.measurements("score")] == [
        (25, 0.5),
        (75, 0.5),
    ]


@pytest.mark.parametrize("measure", ["late evaluations", "training return", "starts"])
def test_what_a_run_has_paid_for_sharpens_the_order(measure):
    """Each is as noisy as the last score. Starts add one amount to all the runs on a seed."""
    rng, gains = np.random.default_rng(0), []
    for _ in range(300):
        true, with_it, without = rng.normal(size=8), Sweep(), Sweep()
        starts = 3 * rng.normal(size=3) * (measure == "starts")
        for n, mean in enumerate(true):
            for repeat in range(1 + 2 * (n < 4) * (measure == "starts")):
                last, other = mean + starts[repeat] + rng.normal(size=2)
                results = {
                    "late evaluations": [other - 5, last],
                    "training return": [{"score": last, "episode_reward_mean": other - 5}],
                    "starts": [{"score": last, "score_error": 3.0}],
                }
                add(with_it, str(n or DEFAULT), *results[measure], repeat=repeat)
                add(without, str(n or DEFAULT), last, repeat=repeat)
        picks = (next(iter(estimated(each))).replace(DEFAULT, "0") for each in (with_it, without))
        gains.append(np.subtract(*(true[int(pick)] for pick in picks)))
    assert np.mean(gains) > 2 * np.std(gains) / math.sqrt(len(gains))


def test_training_returns_that_differ_for_another_reason_count_little():
    """As where configs explore by different amounts."""
    sweep, returns = Sweep(), [100, -100, 50, -50, 0, 80]
    for n, returned in enumerate(returns):
        results = (n + 0.1 * (n % 2), {"score": n, "episode_reward_mean": returned})
        add(sweep, str(n or DEFAULT), *results)
    assert list(estimated(sweep)) == ["5", "4", "3", "2", "1", DEFAULT]
