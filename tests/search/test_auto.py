"""The strategy, on made-up runs whose true scores are known."""

import math
import subprocess
import sys

import pytest

from tests.search.made_up import (
    NO_CHECK,
    NO_RACE,
    POINTS,
    STEPS,
    advance,
    advice,
    as_read,
    noisy,
    number,
    play,
    ranking,
    report,
    roles,
    strategy,
)
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT
from tune_rl.search.strategy.budget import Budget


def test_a_strategy_needs_no_ray():
    code = "import sys, tune_rl.search.strategy.auto; print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("slots", [1, 2, 8])
@pytest.mark.parametrize("budget", [2, 5, 10, 32, 100])
def test_the_budget_is_used_and_never_passed(budget, slots):
    search = play(strategy(budget), noisy(lambda n: 100 - n % 7), slots)
    spent = search.sweep.steps_spent / STEPS
    assert budget - 1.15 <= spent <= budget


def test_the_check_uses_seeds_that_chose_nothing():
    def final(run):  # on the check's seeds the order is upside down
        return 100 + (number(run) == 3) * (10 if run.stage != "check" else -1)

    search = play(strategy(), lambda run: final(run) - 50 * (number(run) == 1), slots=2)
    found = advice(search)
    assert (found["config"], found["score"], found["default_score"]) == ({"n": 3}, 99, 50)
    chose = {run.seed for run in roles(search) if run.stage != "check"}
    assert len(found["seeds"]) >= 6
    assert not chose & set(found["seeds"])
    assert "better than the default" in found["text"]


@pytest.mark.parametrize(("mode", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.parametrize(("lead", "verdict"), [(4, "default"), (-4, "tied")])
def test_the_default_is_recommended_if_the_check_has_it_ahead(lead, verdict, mode, sign):
    def final(run):
        if run.stage == "check" and number(run) < 2:
            return sign * (100 + 15 * (run.seed // 2 % 2) + lead * (number(run) == 1))
        return sign * {0: 130, 1: 100}.get(number(run), 50)

    found = advice(play(strategy(sweep=Sweep(mode=mode)), final))
    assert found["verdict"] == verdict
    assert sign * found["score"] >= sign * found["default_score"]


def test_the_race_unseats_a_lucky_run():
    def final(run):
        return {0: 130 if run.seed == 0 else 90, 2: 131 if run.seed == 0 else 80, 3: 125}.get(
            number(run), 60
        )

    def flat(run, steps):
        return 1 if steps == STEPS else 0

    assert ranking(play(strategy(**NO_RACE, **NO_CHECK), final, shape=flat))[0] != "t003"
    assert ranking(play(strategy(**NO_CHECK), final, shape=flat))[0] == "t003"


def test_only_runs_that_are_strictly_behind_their_own_algorithm_are_pruned():
    def sparse(run, steps):
        return steps == STEPS

    ties = play(strategy(count=8), lambda run: 1 + number(run), shape=sparse)
    assert {run.status for run in ties.sweep.trials.values()} == {"finished"}
    assert ranking(ties)[0] == "t007"

    def slow_start(run, steps):
        return 1 if run.algorithm == "quick" or steps == STEPS else 0.01

    mixed = strategy(count=12, algorithms=("quick", "slow"))
    play(mixed, lambda run: 10 + number(run) % 2, shape=slow_start)
    assert advice(mixed)["algorithm"] == "slow"
    behind = play(strategy(count=4), lambda run: 10 - number(run))
    assert [behind.sweep.trials[name].timesteps for name in ("t002", "t003")] == [20, 20]
    warming_up = play(strategy(count=3, grace=30), lambda run: 10 - number(run))
    assert warming_up.sweep.trials["t002"].timesteps == 50


def test_no_task_dominates_by_its_scale():
    scores = {0: (1000, 0.1), 2: (950, 0.9), 3: (100, 1.0)}  # the mean would choose t000
    search = strategy(48, count=6, tasks=2)
    found = advice(play(search, lambda run: scores.get(number(run), (300, 0.3))[run.task], 2))
    assert (found["config"], found["verdict"]) == ({"n": 2}, "better")
    assert found["score"] == pytest.approx((950 + 0.9) / 2)
    assert "950.0, 0.9" in found["text"]


@pytest.mark.parametrize("stop_after", range(2, 40, 3))
def test_a_resumed_search_repeats_nothing_and_ends_the_same(stop_after):
    final = noisy(lambda n: 100 - n % 5)
    whole, first = play(strategy(), final), play(strategy(), final, stop_after=stop_after)
    resumed = play(strategy(sweep=as_read(first)), final)
    assert list(resumed.sweep.trials) == list(whole.sweep.trials)
    assert advice(resumed) == advice(whole)


def test_the_default_can_win_and_failures_count_against_a_config():
    found = advice(play(strategy(), noisy(lambda n: 200 if n == 1 else 100)))
    assert (found["verdict"], found["trial"].partition("-")[0]) == ("default", DEFAULT)
    assert found["score"] == found["default_score"]

    def collapses_in_the_check(run):
        if number(run) == 0:
            return 200 if run.stage != "check" else None
        return 100

    assert advice(play(strategy(), collapses_in_the_check))["verdict"] != "better"
    found = advice(play(strategy(), lambda run: None if number(run) == 1 else 100))
    assert "failed runs counted as the worst" in found["text"]


@pytest.mark.parametrize("final", [None, math.nan])
def test_a_search_without_any_score_ends_and_recommends_nothing(final):
    search = play(strategy(count=1000), lambda run: final)
    assert len(search.sweep.trials) < 32
    assert advice(search) is None


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (lambda run, steps: 1, "Every run scored 5 at every evaluation"),
        (lambda run, steps: steps, "All finished runs tie"),
    ],
)
def test_a_search_that_cannot_tell_candidates_apart_says_why(shape, words):
    found = advice(play(strategy(), lambda run: 5, shape=shape))
    assert words in found["text"]
    assert found["verdict"] != "better"


def test_lower_can_be_better():
    found = advice(play(strategy(sweep=Sweep(mode="min")), noisy(lambda n: 10 + 10 * n)))
    assert found["interval"][0] < found["score"] < found["interval"][1] < found["default_score"]


@pytest.mark.parametrize("seconds", [10, 30, 100, 200])
def test_a_search_is_planned_to_end_on_time(seconds):
    """Two at once, and a run takes from 2 to 6 seconds."""
    now = [0.0]
    search = strategy(Budget(STEPS, deadline=seconds, clock=lambda: now[0]), count=10_000)
    final, due = noisy(lambda n: 100 - n % 7), {}

    def duration(run):
        return 2 + 2 * (number(run.role) % 3)

    def next_result(run):
        steps = run.timesteps
        return now[0] + duration(run) * (next(p for p in POINTS if p > steps) - steps) / STEPS

    while True:
        while len(due) < 2 and (run := search.ask()):
            due[run] = next_result(run)
        if not due:
            break
        run = min(due, key=due.get)
        now[0] = due.pop(run)
        advance(search, run, lambda steps, run=run: final(run.role) * steps, duration(run))
        if run.status == "running":
            due[run] = next_result(run)
    assert 0.7 * seconds - 4 <= now[0] <= seconds
    assert (advice(search)["verdict"] == "unconfirmed") == (seconds == 10)


def test_a_search_that_was_cut_off_before_any_run_ended_says_so():
    search = strategy()
    advance(search, search.ask(), lambda steps: 3.0)
    found = advice(search)
    assert (found["trial"], found["score"], found["verdict"]) == ("t000", 3, "unconfirmed")
    assert "no full trial" in found["text"]


def test_a_timed_search_prices_each_algorithm_at_its_own_speed():
    """The leader takes 1 s a run, and the other algorithm 30."""
    now = [0.0]
    budget = Budget(STEPS, deadline=100, clock=lambda: now[0])
    search = strategy(budget, count=1000, algorithms=("quick", "quick", "slow"))
    for run in iter(search.ask, None):
        seconds = 30 if run.candidate.algorithm == "slow" else 1
        while run.status == "running":
            advance(search, run, lambda steps, run=run: 100 + (number(run.role) == 0), seconds)
        now[0] += seconds * run.progress
    assert now[0] <= 100
    assert len(advice(search)["scores"]) >= 6


def test_a_collapse_in_the_race_costs_what_it_loses():
    scores = {0: [500, 9, 500, 500], 2: [499, 499, 490, 490]}

    def final(run):
        return scores[number(run)][run.repeat % 4] if number(run) in scores else 498

    search = play(strategy(64, count=3, **NO_CHECK), final, shape=lambda *_: 1)
    assert ranking(search)[-1] == "t000"


def test_equal_evaluations_are_told_apart_by_the_training_return():
    def training(run):
        return {"episode_reward_mean": 0.3 if number(run) == 5 else 0.01 * number(run)}

    search = play(strategy(count=8), lambda run: 1, shape=lambda *_: 0, more=training)
    assert ranking(search)[0] == "t005"


def test_searches_with_neighbouring_seeds_share_none():
    searches = [play(strategy(seed=seed), noisy(lambda n: 100)) for seed in range(4)]
    seeds = [{run.seed for run in roles(search)} for search in searches]
    assert len(set.union(*seeds)) == sum(map(len, seeds)) > 30


def test_runs_that_cost_far_more_than_was_thought_are_stopped_at_the_budget():
    search = strategy(8)
    runs = list(iter(search.ask, None))
    for run in runs:
        while run.status == "running":
            report(search, run, next(at for at in POINTS if at > run.timesteps), 1.0, spent=STEPS)
    assert [run.status for run in runs[:3]] == ["finished", "finished", "pruned"]
    assert search.ask() is None


def test_a_restart_is_paid_for_and_does_not_raise_the_price_of_other_runs():
    final = noisy(lambda n: 100 - n % 7)
    search = strategy()
    for steps in (20, 50, 75):
        report(search, run := search.sweep.trials.get("t000") or search.ask(), steps, 1.0, spent=29)
    run.results.clear()  # it starts again from step 0
    assert search.sweep.steps_spent == 87
    assert 32 - 1.15 <= play(search, final).sweep.steps_spent / STEPS <= 32
    assert len(advice(search)["scores"]) >= 7


def test_choosing_a_run_does_not_go_through_the_earlier_ones():
    def calls_for_each_run(budget):
        search, calls = strategy(budget, count=10_000), [0]
        sys.setprofile(lambda *_: calls.__setitem__(0, calls[0] + 1))
        try:
            play(search, lambda run: 100 - number(run) * 7919 % 101, slots=2)
        finally:
            sys.setprofile(None)
        return calls[0] / len(search.sweep.trials)

    assert calls_for_each_run(1000) < 1.3 * calls_for_each_run(100)


@pytest.mark.parametrize(
    ("returned", "of_others", "status"),
    [(80, -5, "finished"), (-5, -5, "pruned"), (80, math.nan, "finished")],
)
def test_a_run_whose_exploring_policy_earns_the_most_is_not_pruned(returned, of_others, status):
    def more(run):
        return {"episode_reward_mean": returned if number(run) == 3 else of_others}

    search = play(strategy(count=4), lambda run: 10 - number(run), more=more)
    assert [search.sweep.trials[name].status for name in ("t002", "t003")] == ["pruned", status]
