"""The recommendation's statements, on made-up runs whose true distribution is known."""

import functools

import numpy as np
import pytest

from tests.search.made_up import advance, advice, confirm, noisy, number, play, roles, strategy

SEARCHES = 300


def collapsing(share):
    return lambda rng, size=None: rng.normal(size=size) - 10 * (rng.random(size) < share)


NOISES = {
    "normal": lambda rng, size=None: rng.normal(size=size),
    "skewed": lambda rng, size=None: -rng.exponential(size=size),
    "all or nothing": lambda rng, size=None: 1.0 * (rng.random(size) < 0.6),
    **{f"{share:.0%} collapse": collapsing(share) for share in (0.05, 0.2, 0.4)},
}


@functools.cache
def median_and_deviation(noise):
    sample = NOISES[noise](np.random.default_rng(0), 10**6)
    return 100 + np.median(sample), sample.std()


def error_of(share, count=SEARCHES):
    """Three standard errors of a share that is measured on so many searches."""
    return 3 * (share * (1 - share) / count) ** 0.5


def assert_covers(found, median):
    found = [each for each in found if each["interval"]]
    held = np.mean([each["interval"][0] <= median <= each["interval"][1] for each in found])
    claimed = np.mean([each["confidence"] for each in found])
    assert held >= claimed - error_of(claimed, len(found))


@pytest.mark.slow
@pytest.mark.parametrize("budget", [12, 32])
@pytest.mark.parametrize("noise", NOISES)
def test_among_equals_the_interval_holds_the_median_and_none_is_called_better(noise, budget):
    rng = np.random.default_rng(0)
    searches = (
        play(strategy(budget), lambda run: 100 + NOISES[noise](rng)) for _ in range(SEARCHES)
    )
    found = list(map(advice, searches))
    assert_covers(found, median_and_deviation(noise)[0])
    assert np.mean([each["verdict"] == "better" for each in found]) <= 0.05 + error_of(0.05) / 3
    if budget == 32:  # a pick that took over in the check has the four seeds that were left
        for each in found:
            assert (each["confidence"] or 1) >= (0.875 if "overtook" in each["text"] else 0.95)


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["normal", "20% collapse"])
def test_five_rounds_of_confirm_stay_within_five_percent(noise):
    rng, ever_better, last = np.random.default_rng(0), 0, []

    def final(run):
        return 100 + NOISES[noise](rng)

    for _ in range(SEARCHES):
        search = play(strategy(), final)
        found = [advice(search), *(advice(confirm(search, final, 4 * n)) for n in range(1, 6))]
        ever_better += any(each["verdict"] == "better" for each in found)
        last.append(found[-1])
    assert ever_better / SEARCHES <= 0.05 + error_of(0.05) / 3
    assert_covers(last, median_and_deviation(noise)[0])


@pytest.mark.parametrize("noise", ["normal", "all or nothing", "20% collapse"])
def test_a_config_three_deviations_ahead_is_called_better(noise):
    rng, lead = np.random.default_rng(0), 3 * median_and_deviation(noise)[1]

    def final(run):
        return 100 + NOISES[noise](rng) + lead * (number(run) == 0)

    found = [advice(play(strategy(), final)) for _ in range(200)]
    assert np.mean([each["verdict"] == "better" for each in found]) >= 0.8


def test_the_scores_are_listed_and_the_collapses_counted():
    in_check = iter([500, 9, 500, 480, 490, 495, 500])

    def final(run):
        if number(run):
            return 5
        return next(in_check) if run.stage == "check" else 500

    found = advice(play(strategy(), final))
    assert found["scores"] == [500, 9, 500, 480, 490, 495, 500]
    assert (found["score"], found["interval"]) == (2974 / 7, [9, 500])
    assert found["confidence"] == 63 / 64
    assert "1 of those 7 runs collapsed: the worst ended at 9." in found["text"]
    assert "from 9 to 500.0, with 98% confidence" in found["text"]


def test_three_zeros_give_an_interval_of_zero_and_its_low_level():
    found = advice(play(strategy(12), lambda run: 1, shape=lambda *_: 0.0))
    assert (found["scores"], found["interval"], found["confidence"]) == ([0] * 3, [0, 0], 0.75)
    assert "so few seeds cannot tell any gap from luck" in found["text"]


def test_a_default_that_fails_by_wildly_different_amounts_is_beaten():
    def final(run):
        return -(10.0 ** (2 + run.seed % 3)) if number(run) == 1 else -10 - 0.1 * (run.seed % 3)

    assert advice(play(strategy(), final))["verdict"] == "better"


def test_a_default_that_overturns_the_pick_in_the_check_is_measured_on_further_seeds():
    def final(run):
        best = 1 if run.stage == "check" else 0
        return 100 + (number(run) == best) * (30 if best else 10) + run.seed % 3

    search = play(strategy(), final)
    found = advice(search)
    assert found["verdict"] == "default"
    assert "It overtook config t000 on new seeds, which so helped to choose it" in found["text"]
    chose = {run.seed for run in roles(search) if run.stage != "check" or not run.round}
    assert len(found["seeds"]) >= 4
    assert not chose & set(found["seeds"])


def test_seeds_that_overturn_the_pick_at_the_end_of_the_check_give_no_forecast():
    def final(run):
        if number(run) == 0:
            return 25 if run.stage == "check" and run.round else 60
        return 49 + run.seed % 3 if number(run) == 1 else 10

    found = advice(play(strategy(), final))
    assert (found["verdict"], found["interval"]) == ("default", None)
    assert "It overtook config t000 on new seeds, which so helped to choose it" in found["text"]
    assert "that is no forecast" in found["text"]


def test_a_default_that_was_lucky_on_the_search_s_seed_gives_way():
    """It solves the task there and on under half of the others. Config 3 solves it on all."""
    for seed in range(20):

        def final(run, seed=seed):
            is_lucky = not run.repeat or np.random.default_rng([seed, run.seed]).random() < 0.45
            return 10.0 if number(run) == 3 or (number(run) == 1 and is_lucky) else 1.0

        found = advice(play(strategy(), final, slots=2, shape=lambda run, steps: steps == 100))
        assert found["config"] == {"n": 3} or min(found["scores"]) == 10


def test_one_very_lucky_run_does_not_outweigh_new_seeds():
    def final(run):
        is_lucky = run.stage == "search" and not number(run)
        return 1000 if is_lucky else {0: 2, 2: 5}.get(number(run), 1) + run.seed % 5 / 100

    search = play(strategy(8, count=3), final, shape=lambda run, steps: steps == 100)
    assert advice(search)["config"] == {"n": 0}
    assert advice(confirm(search, final, seeds=5))["config"] == {"n": 2}


def test_a_rival_that_overtakes_in_confirm_is_measured_on_further_seeds():
    def final(run):
        means = {0: 100, 2: 120} if run.stage in ("confirm", "recheck") else {0: 110, 2: 109}
        return means.get(number(run), 90) + run.seed % 5 / 10

    search = play(strategy(count=4), final, shape=lambda *_: 1)
    assert advice(search)["config"] == {"n": 0}
    found = advice(confirm(search, final, seeds=7))
    assert (found["config"], found["verdict"], len(found["seeds"])) == ({"n": 2}, "better", 7)
    stages = {run.stage for run in roles(search) if run.seed in found["seeds"]}
    assert stages == {"recheck"}
    assert "It overtook config t000 on new seeds, which so helped to choose it." in found["text"]

    runs = len(search.sweep.trials)
    assert advice(confirm(search, final, seeds=7)) == found
    assert len(search.sweep.trials) == runs
    assert len(advice(confirm(search, final, seeds=9))["seeds"]) == 9


def test_confirm_adds_its_seeds_to_those_of_a_pick_that_holds():
    final = noisy(lambda n: 120 if n == 0 else 100)
    search = play(strategy(count=4), final)
    before, after = advice(search), advice(confirm(search, final, seeds=5))
    assert after["seeds"][: len(before["seeds"])] == before["seeds"]
    assert len(after["seeds"]) == len(before["seeds"]) + 5


def test_a_steady_rival_overtakes_a_pick_that_wins_most_seeds_and_collapses_on_the_rest():
    def final(run):
        if number(run) == 0:
            return 9 if run.stage == "confirm" and run.seed // 2 % 3 == 0 else 500
        return 495 - run.seed % 3 if number(run) == 2 else 300

    search = confirm(play(strategy(count=4), final), final, seeds=12)
    assert advice(search)["config"] == {"n": 2}


@pytest.mark.parametrize(("gain", "said"), [(0, True), (50, False)])
def test_a_training_return_that_does_not_rise_is_reported_as_just_that(gain, said):
    """The first policy on the search's seed is lucky, which alone must decide nothing."""
    search, final = strategy(count=3), noisy(lambda n: 100)
    for run in iter(search.ask, None):
        while run.status == "running":
            start = 500 if run.role.stage == "search" else 60 + run.role.seed % 3
            returned, score = start + gain * run.progress, final(run.role)
            advance(search, run, lambda steps, score=score: score, episode_reward_mean=returned)
    assert ("training return did not clearly rise" in advice(search)["text"]) == said


@pytest.mark.parametrize(("returned", "said"), [(-12, True), (-90, False)])
def test_a_greedy_policy_that_earns_far_less_than_the_exploring_one_is_named(returned, said):
    more = {"episode_reward_mean": returned, "score_episodes": 3}
    search = play(strategy(6), lambda run: -100, shape=lambda *_: 1, more=lambda run: more)
    assert ("Only the greedy policy stalls" in advice(search)["text"]) == said
