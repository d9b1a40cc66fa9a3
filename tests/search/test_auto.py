"""The strategy, on made-up runs whose true scores are known."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

from tune_rl.search.auto import CHECK_SEEDS, DEFAULT, Auto
from tune_rl.search.recommendation import recommend
from tune_rl.search.strategy import Budget, Candidate

STEPS = 100
POINTS = (20, 50, 75, 100)


def strategy(budget=32, count=200, algorithms=("a",), **options):
    names = ["t000", DEFAULT, *(f"t{number:03d}" for number in range(2, count))][:count]
    in_order = zip(names, itertools.cycle(algorithms))
    candidates = (Candidate(name, each, {"n": n}) for n, (name, each) in enumerate(in_order))
    limits = budget if isinstance(budget, Budget) else Budget(1.15 * STEPS, budget * STEPS)
    return Auto(candidates, STEPS, limits, **options)


def advance(search, run, curve, seconds=0.0):
    """One iteration. Evaluation adds 15% to its cost."""
    before = run.curve[-1][0] if run.curve else 0
    steps = next(point for point in POINTS if point > before)
    score, share = curve(steps), (steps - before) / STEPS
    if score is None:
        search.end(run, "failed")
    elif not search.tell(run, steps, score, round(1.15 * share * STEPS), share * seconds):
        search.end(run, "pruned")
    elif steps == STEPS:
        search.end(run, "finished")


def play(search, final, slots=1, shape=lambda run, steps: steps / STEPS, stop_after=math.inf):
    """`final(run)` is a run's last score, or None if it fails."""
    live = {run: final(run) for run in search.runs.values() if run.status == "running"}
    while len(search.runs) < stop_after:
        while len(live) < slots and (run := search.ask()):
            live[run] = final(run)
        if not live:
            break
        for run, last in list(live.items()):
            advance(search, run, lambda steps, r=run, s=last: s and s * shape(r, steps))
            if run.status != "running":
                del live[run]
    return search


def advice(search, sign=1):
    return recommend(search, lambda run: {"config": run.candidate.values, "seed": run.seed}, sign)


def number(run):
    return run.candidate.values["n"]


def noisy(means, noise=1.0, seed=0):
    def final(run):
        rng = np.random.default_rng([seed, number(run), run.seed, run.task])
        return means(number(run)) + noise * rng.normal()

    return final


def test_a_strategy_needs_no_ray():
    code = "import sys, tune_rl.search.auto, tune_rl.search.samplers; print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("slots", [1, 2, 8])
@pytest.mark.parametrize("budget", [2, 5, 10, 32, 100])
def test_the_budget_is_used_and_never_passed(budget, slots):
    search = play(strategy(budget), noisy(lambda n: 100 - n % 7), slots)
    spent = sum(run.cost for run in search.runs.values()) / STEPS
    assert budget - 1.15 <= spent <= budget


def test_the_check_uses_seeds_that_chose_nothing():
    def final(run):  # on the check's seeds the order is upside down
        return 100 + (number(run) == 3) * (10 if run.seed not in CHECK_SEEDS else -1)

    found = advice(play(strategy(), lambda run: final(run) - 50 * (number(run) == 1), slots=2))
    assert (found["config"], found["score"], found["default_score"]) == ({"n": 3}, 99, 50)
    assert min(found["seeds"]) == CHECK_SEEDS[0]
    assert "better than the default" in found["text"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("lead", [4, -4])
def test_a_tie_says_when_the_default_is_the_one_ahead(lead, sign):
    def final(run):
        if run.seed in CHECK_SEEDS:
            return 100 + 5 * (run.seed % 3) + lead * (number(run) == 1)
        return 100 + 10 * (number(run) == 0)

    found = advice(play(strategy(count=8), final), sign=sign)
    assert (found["config"], found["verdict"]) == ({"n": 0}, "tied")
    assert (sign * found["default_score"] > sign * found["score"]) == (lead > 0)
    assert ("keeping it is as sound" in found["text"]) == (lead > 0)


def test_the_race_unseats_a_lucky_run():
    def final(run):
        return {0: 130 if run.seed == 0 else 90, 2: 131 if run.seed == 0 else 80, 3: 125}.get(
            number(run), 60
        )

    def flat(run, steps):
        return 1 if steps == STEPS else 0

    assert play(strategy(race=False), final, shape=flat).pick().name != "t003"
    assert play(strategy(), final, shape=flat).pick().name == "t003"


def test_the_order_outweighs_a_small_lead_on_one_seed():
    def pick(last):
        scores, search = [100, 20, 30, 40, 50, last], strategy(count=6, race=False, check=False)
        play(search, lambda run: scores[number(run)], shape=lambda run, steps: steps == STEPS)
        return search.pick().name

    assert (pick(101), pick(130)) == ("t000", "t005")


def test_only_runs_that_are_strictly_behind_their_own_algorithm_are_pruned():
    def sparse(run, steps):
        return steps == STEPS

    ties = play(strategy(count=8), lambda run: 1 + number(run), shape=sparse)
    assert {run.status for run in ties.runs.values()} == {"finished"}
    assert ties.pick().name == "t007"

    def slow_start(run, steps):
        return 1 if run.candidate.algorithm == "quick" or steps == STEPS else 0.01

    mixed = strategy(count=12, algorithms=("quick", "slow"))
    play(mixed, lambda run: 10 + number(run) % 2, shape=slow_start)
    assert mixed.pick().algorithm == "slow"
    behind = play(strategy(count=4), lambda run: 10 - number(run))
    assert [behind.runs[name].curve[-1][0] for name in ("t002", "t003")] == [20, 20]
    warming_up = play(strategy(count=3, grace=lambda each: 30), lambda run: 10 - number(run))
    assert warming_up.runs["t002"].curve[-1][0] == 50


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
    resumed = strategy()
    for run in first.runs.values():
        adopted = resumed.adopt(run.id, {})
        for steps, score in run.curve:
            resumed.tell(adopted, steps, score, 0, 0)
        adopted.cost = run.cost
        resumed.end(adopted, run.status)
    play(resumed, final)
    assert list(resumed.runs) == list(whole.runs)
    assert advice(resumed) == advice(whole)


def test_the_default_can_win_and_failures_count_against_a_config():
    found = advice(play(strategy(), noisy(lambda n: 200 if n == 1 else 100)))
    assert (found["verdict"], found["trial"].partition("-")[0]) == ("default", DEFAULT)
    assert found["score"] == found["default_score"]

    def collapses_in_the_check(run):
        if number(run) == 0:
            return 200 if run.seed not in CHECK_SEEDS else None
        return 100

    assert advice(play(strategy(), collapses_in_the_check))["verdict"] != "better"
    found = advice(play(strategy(), lambda run: None if number(run) == 1 else 100))
    assert "The default config's check had 3 failed runs" in found["text"]


@pytest.mark.parametrize("final", [None, math.nan])
def test_a_search_without_any_score_ends_and_recommends_nothing(final):
    search = play(strategy(count=1000), lambda run: final)
    assert len(search.runs) < 32
    assert advice(search) is None


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (lambda run, steps: 1, "Nothing learned"),
        (lambda run, steps: steps, "All finished runs tie"),
    ],
)
def test_a_search_that_cannot_tell_candidates_apart_says_why(shape, words):
    found = advice(play(strategy(), lambda run: 5, shape=shape))
    assert words in found["text"]
    assert found["verdict"] != "better"


def test_lower_can_be_better():
    found = advice(play(strategy(), noisy(lambda n: -10 - 10 * n), shape=lambda *_: 1), sign=-1)
    assert found["interval"][0] < found["score"] < found["interval"][1] < found["default_score"]


@pytest.mark.parametrize("seconds", [10, 30, 100, 200])
def test_a_search_is_planned_to_end_on_time(seconds):
    """Two at once, and a run takes from 2 to 6 seconds."""
    now = [0.0]
    search = strategy(Budget(STEPS, deadline=seconds, clock=lambda: now[0]), count=10_000)
    final, due = noisy(lambda n: 100 - n % 7), {}

    def duration(run):
        return 2 + 2 * (number(run) % 3)

    def next_result(run):
        steps = run.curve[-1][0] if run.curve else 0
        return now[0] + duration(run) * (next(p for p in POINTS if p > steps) - steps) / STEPS

    while True:
        while len(due) < 2 and (run := search.ask()):
            due[run] = next_result(run)
        if not due:
            break
        run = min(due, key=due.get)
        now[0] = due.pop(run)
        advance(search, run, lambda steps, run=run: final(run) * steps, duration(run))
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


NOISES = {
    "normal": lambda rng: rng.normal(),
    "skewed": lambda rng: 1 - rng.exponential(),
    "a fifth collapse": lambda rng: 0.1 * rng.normal() + (0.5 if rng.random() < 0.8 else -2),
}


@pytest.mark.parametrize("noise", NOISES)
def test_the_interval_holds_the_true_score_and_equals_are_seldom_called_better(noise):
    """Every config is the same, so the pick owes its lead to luck alone."""
    rng = np.random.default_rng(0)
    found = [
        advice(play(strategy(), lambda run: 100 + NOISES[noise](rng), slots=2)) for _ in range(300)
    ]
    assert np.mean([each["interval"][0] <= 100 <= each["interval"][1] for each in found]) >= 0.9
    assert np.mean([each["verdict"] == "better" for each in found]) <= 0.05


@pytest.mark.parametrize("noise", NOISES)
def test_equals_are_seldom_called_better_on_a_small_budget(noise):
    rng = np.random.default_rng(0)
    searches = (play(strategy(12), lambda run: 100 + NOISES[noise](rng)) for _ in range(400))
    found = [advice(search) for search in searches]
    assert np.mean([each["verdict"] == "better" for each in found]) <= 0.07  # 5%, and two errors
    assert all("miss a collapse" in each["text"] for each in found)


@pytest.mark.parametrize("budget", [12, 32])
def test_a_default_that_fails_by_wildly_different_amounts_is_beaten(budget):
    def final(run):
        return -(10.0 ** (2 + run.seed % 3)) if number(run) == 1 else -10 - 0.1 * (run.seed % 3)

    assert advice(play(strategy(budget), final))["verdict"] == "better"


def test_a_rivals_collapse_in_the_race_widens_the_interval_downwards_and_hides_no_gain():
    def final(run):
        if number(run) == 2:
            return -500 if run.seed else -77
        return {0: -76, 1: -82}.get(number(run), -90) + run.seed % 3

    found = advice(play(strategy(count=8), final, shape=lambda *_: 1))
    assert (found["config"]["n"], found["verdict"]) == (0, "better")
    assert found["interval"][0] < -100
    assert found["interval"][1] == -74
    assert "Those seeds scored from -76.0 to -74.0. The interval is wider" in found["text"]


def test_a_real_gain_is_found_and_its_interval_holds():
    truths = [104, 100, 98, 106, 101, 103, 95, 105]
    searches = [strategy(count=8) for _ in range(100)]
    found = [advice(play(s, noisy(truths.__getitem__, seed=n))) for n, s in enumerate(searches)]
    held = [e["interval"][0] <= truths[e["config"]["n"]] <= e["interval"][1] for e in found]
    assert np.mean(held) >= 0.9
    assert np.mean([each["verdict"] == "better" for each in found]) >= 0.8
