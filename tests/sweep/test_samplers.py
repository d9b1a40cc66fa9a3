import math
import statistics

import pytest

from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.samplers import sampler_for


def settings(space, **more):
    return SweepSettings.parse({"algorithm": "ppo", "env": "x", "space": space, **more})


def test_each_sample_is_tried_at_every_grid_point():
    space = {"a": {"grid": [1, 2]}, "b": {"grid": ["x", "y"]}, "c": {"uniform": [0, 1]}}
    trials = [sampler_for(settings(space, trials=2)).suggest(number, "") for number in range(8)]
    assert [(t["a"], t["b"]) for t in trials] == [(1, "x"), (1, "y"), (2, "x"), (2, "y")] * 2
    assert [t["c"] for t in trials] == [trials[0]["c"]] * 4 + [trials[4]["c"]] * 4
    assert trials[0]["c"] != trials[4]["c"]


def test_samples_follow_the_seed_and_the_kind_of_range():
    space = {"lr": {"loguniform": [1e-4, 1]}, "n": {"randint": [1, 4]}}
    sampler = sampler_for(settings(space))
    trials = [sampler.suggest(number, "") for number in range(400)]
    assert {trial["n"] for trial in trials} == {1, 2, 3}
    assert 0.4 < statistics.mean(trial["lr"] < 1e-2 for trial in trials) < 0.6
    assert sampler_for(settings(space, seed=1)).suggest(0, "") != trials[0]


@pytest.mark.parametrize("mode", ["max", "min"])
def test_optuna_learns_from_trials_before_a_resume_and_avoids_failures(mode):
    space = {"x": {"uniform": [0, 1]}, "sizes": {"choice": [[8], [8, 8]]}}
    sweep = settings(space, searcher="optuna", mode=mode)
    first, resumed = sampler_for(sweep), sampler_for(sweep, already_started=30)
    earlier = [first.suggest(number, str(number)) for number in range(30)]
    for number, values in enumerate(earlier):
        # More is better, until it diverges above 0.5.
        value = values["x"] * (1 if mode == "max" else -1)
        status, value = ("failed", math.nan) if values["x"] > 0.5 else ("finished", value)
        resumed.tell(str(number), values, status, 100, value)
    later = [resumed.suggest(number, str(number)) for number in range(30, 35)]
    assert 0.3 < statistics.median(values["x"] for values in later) < 0.6
    assert all(values["sizes"] in ([8], [8, 8]) and values not in earlier for values in later)
