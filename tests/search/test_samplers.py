import itertools
import statistics

import pytest

from tests.search.made_up import as_read, report, roles
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings


def strategy(space, sweep=None, **more):
    given = {"algorithm": "ppo", "env": "x", "space": space, "searcher": "random", **more}
    settings = SweepSettings.parse(given)
    search = AlgorithmSearch("ppo", settings.timesteps, {}, settings.ranges)
    return Plan(settings, {"ppo": search}).strategy(sweep)


def asked(search, count=None):
    return [run.candidate.values for run in itertools.islice(iter(search.ask, None), count)]


def test_each_sample_is_tried_at_every_grid_point():
    space = {"a": {"grid": [1, 2]}, "b": {"grid": ["x", "y"]}, "c": {"uniform": [0, 1]}}
    trials = asked(strategy(space, trials=2))
    assert [(t["a"], t["b"]) for t in trials] == [(1, "x"), (1, "y"), (2, "x"), (2, "y")] * 2
    assert [t["c"] for t in trials] == [trials[0]["c"]] * 4 + [trials[4]["c"]] * 4
    assert trials[0]["c"] != trials[4]["c"]


def test_samples_follow_the_seed_and_the_kind_of_range():
    space = {"lr": {"loguniform": [1e-4, 1]}, "n": {"randint": [1, 4]}}
    trials = asked(strategy(space, trials=400))
    assert {trial["n"] for trial in trials} == {1, 2, 3}
    assert 0.4 < statistics.mean(trial["lr"] < 1e-2 for trial in trials) < 0.6
    assert asked(strategy(space, seed=1), 1) != trials[:1]


def test_optuna_learns_from_trials_before_a_resume_and_avoids_failures():
    space = {"x": {"uniform": [0, 1]}, "sizes": {"choice": [[8], [8, 8]]}}
    first = strategy(space, searcher="optuna", trials=35)
    earlier = asked(first, 30)
    for run in list(first.sweep.trials.values()):
        if (x := run.role.values["x"]) > 0.5:  # more is better, until it diverges
            first.end(run, "failed")
        else:
            report(first, run, run.role.steps, x)
    resumed = strategy(space, as_read(first), searcher="optuna", trials=35)
    later = asked(resumed)
    assert len(later) == 5
    assert 0.3 < statistics.median(values["x"] for values in later) < 0.6
    assert all(values["sizes"] in ([8], [8, 8]) and values not in earlier for values in later)


@pytest.mark.parametrize(("mode", "pruned"), [("max", 1), ("min", 3)])
def test_pruning_goes_by_the_metric_s_direction(mode, pruned):
    search = strategy({"lr": {"uniform": [0, 1]}}, scheduler="asha", timesteps=100, mode=mode)
    for score in (2, pruned):
        report(search, search.ask(), 20, score)
    assert [run.status for run in search.sweep.trials.values()] == ["running", "pruned"]


@pytest.mark.parametrize("searcher", ["random", "optuna"])
def test_points_come_first_and_may_lie_outside_the_space(searcher):
    space = {"lr": {"uniform": [0.1, 0.2]}, "gamma": {"uniform": [0.9, 1]}}
    search = strategy(space, searcher=searcher, trials=3, points=[{"lr": 0.15}, {"lr": 7}])
    for run in iter(search.ask, None):
        report(search, run, run.role.steps, 1.0)
    rates = [role.values["lr"] for role in roles(search)]
    assert rates[:2] == [0.15, 7]
    assert 0.1 <= rates[2] <= 0.2


def test_a_budget_ends_a_search_whose_runs_fail_at_once():
    search = strategy({"lr": {"uniform": [0, 1]}}, searcher="random", budget=6.2)
    for run in iter(search.ask, None):
        search.end(run, "failed")
    assert len(search.sweep.trials) == 6


def test_a_budget_counts_evaluation_and_what_pruning_saves():
    space = {"lr": {"uniform": [0, 1]}}
    search = strategy(space, searcher="random", scheduler="asha", timesteps=100, budget=6.2)
    for run in iter(search.ask, None):
        while run.status == "running":
            report(search, run, run.timesteps + 10, -run.number, spent=20)  # ever worse
    # One full run costs 200, and each other is pruned at step 20, until no full run would fit.
    assert [run.steps_spent for run in search.sweep.trials.values()] == [200] + [40] * 6


def test_a_grid_over_environments_and_seeds_repeats_each_config():
    space = {"env": {"grid": ["x", "y"]}, "lr": {"grid": [1, 2]}, "seed": {"grid": [0, 1]}}
    runs = list(iter(strategy(space).ask, None))
    assert [run.candidate.name for run in runs] == ["t000", "t000", "t002", "t002"] * 2
    assert [(run.role.task, run.role.repeat) for run in runs[::3]] == [(0, 0), (0, 1), (1, 0)]
