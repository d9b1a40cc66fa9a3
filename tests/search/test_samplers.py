import itertools
import math
import statistics

import pytest

from tune_rl.search.adapters.strategy_source import report_of
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.strategy.runs import Candidate, Report, Run
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings


def strategy(space, already_started=0, **more):
    given = {"algorithm": "ppo", "env": "x", "space": space, "searcher": "random", **more}
    settings = SweepSettings.parse(given)
    search = AlgorithmSearch("ppo", settings.timesteps, {}, settings.ranges)
    return Plan(settings, {"ppo": search}).strategy(already_started=already_started)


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
    earlier = asked(strategy(space, searcher="optuna", trials=35), 30)
    resumed = strategy(space, 30, searcher="optuna", trials=35)
    for number, values in enumerate(earlier):
        name = f"t{number:03d}"
        resumed.adopt(run := Run(name, Candidate(name, "ppo", values), 100))
        # More is better, until it diverges above 0.5.
        resumed.tell(run, Report(100, math.nan if values["x"] > 0.5 else values["x"]))
        resumed.end(run, "failed" if values["x"] > 0.5 else "finished")
    later = asked(resumed)
    assert len(later) == 5
    assert 0.3 < statistics.median(values["x"] for values in later) < 0.6
    assert all(values["sizes"] in ([8], [8, 8]) and values not in earlier for values in later)


@pytest.mark.parametrize(("mode", "expected"), [("max", 3), ("min", -3)])
def test_a_strategy_is_told_values_of_which_higher_is_better(mode, expected):
    assert report_of({"timesteps_total": 5, "cost": 3}, "cost", mode)[:2] == (5, expected)


@pytest.mark.parametrize("searcher", ["random", "optuna"])
def test_points_come_first_and_may_lie_outside_the_space(searcher):
    space = {"lr": {"uniform": [0.1, 0.2]}, "gamma": {"uniform": [0.9, 1]}}
    search = strategy(space, searcher=searcher, trials=3, points=[{"lr": 0.15}, {"lr": 7}])
    for run in iter(search.ask, None):
        search.tell(run, Report(run.steps, 1.0, run.steps))
        search.end(run, "finished")
    rates = [run.candidate.values["lr"] for run in search.ledger.runs.values()]
    assert rates[:2] == [0.15, 7]
    assert 0.1 <= rates[2] <= 0.2


def test_a_budget_ends_a_search_whose_runs_fail_at_once():
    search = strategy({"lr": {"uniform": [0, 1]}}, searcher="random", budget=6.1)
    for run in iter(search.ask, None):
        search.end(run, "failed")
    assert len(search.ledger.runs) == 6


def test_a_budget_counts_evaluation_and_what_pruning_saves():
    space = {"lr": {"uniform": [0, 1]}}
    search = strategy(space, searcher="random", scheduler="asha", timesteps=100, budget=6.1)
    for run in iter(search.ask, None):
        scores = ((step, -len(search.ledger.runs)) for step in range(10, 101, 10))  # ever worse
        finished = all(search.tell(run, Report(step, score, 20)) for step, score in scores)
        search.end(run, "finished" if finished else "pruned")
    # One full run costs 200, and each other is pruned at step 20, until no full run would fit.
    assert [run.cost for run in search.ledger.runs.values()] == [200] + [40] * 6


def test_a_grid_over_environments_and_seeds_repeats_each_config():
    space = {"env": {"grid": ["x", "y"]}, "lr": {"grid": [1, 2]}, "seed": {"grid": [0, 1]}}
    runs = list(iter(strategy(space).ask, None))
    assert [run.candidate.name for run in runs] == ["t000", "t000", "t002", "t002"] * 2
    assert [(run.task, run.repeat) for run in runs[::3]] == [(0, 0), (0, 1), (1, 0)]
