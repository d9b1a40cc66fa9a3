"""The strategy of a population, on made-up scores."""

import math

import pytest

from tests.search.made_up import ranking, report
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.population import Population, Timetable

TIMETABLE = Timetable(8, 8, 1, 1, 1000)


def played(candidates=20, fails=lambda run, step: False, timetable=TIMETABLE, bonus=lambda step: 0):
    """Rounds in step, as the replay enforces them. Config n scores n, and the default the least."""
    field = [Candidate(DEFAULT, "dqn", {})]
    field += [Candidate(f"t{n}", "dqn", {"n": n}) for n in range(1, candidates)]
    strategy, seats = Population(Sweep(), Setup(100), field, timetable), []
    live = strategy.sweep.live

    def play_round(run, step):
        scored = [at for at, _ in timetable.evaluations(run.role.joined_at) if at <= step]
        score = run.role.values.get("n", 0) + bonus(scored[-1]) if scored else math.nan
        if fails(run, step):
            strategy.end(run, "failed")
        else:
            report(strategy, run, step, score)

    for step in range(8, timetable.steps + 1, 8):
        while run := strategy.ask():
            for earlier in range(8, step, 8):
                if run.status == "running":
                    play_round(run, earlier)
        assert strategy.seats == len(live)
        seats.append(strategy.seats)
        for run in list(live.values()):
            play_round(run, step)
    assert strategy.ask() is None
    return strategy, seats


def outcomes(strategy):
    runs = strategy.sweep.trials.values()
    return {run.candidate.values.get("n", 0): (run.role.joined_at, run.timesteps) for run in runs}


def test_the_worse_half_is_replaced_and_then_dropped_but_for_the_default():
    strategy, seats = played()
    first, second, end = 248, 488, 720  # a round after each rung
    assert outcomes(strategy) == {
        0: (0, end),
        **dict.fromkeys([1, 2, 3, 4], (0, first)),
        **dict.fromkeys([5, 6, 7], (0, second)),
        8: (first, second),
        **dict.fromkeys([9, 10, 11], (first, end)),
    }
    assert seats == [8] * 61 + [4] * 29 == [TIMETABLE.seats(s) for s in range(0, 720, 8)]
    assert ranking(strategy) == ["t11", "t10", "t9", DEFAULT]


def test_a_member_that_joined_late_is_judged_by_its_policy_alone():
    """The first members' early scores were far higher than any since."""
    strategy, _ = played(bonus=lambda step: 1000 * (step == TIMETABLE.rungs[0]))
    assert ranking(strategy)[0] == "t11"


def test_of_two_members_the_better_one_wins():
    strategy, seats = played(candidates=2, timetable=Timetable(2, 8, 1, 1, 1000))
    assert (ranking(strategy), set(seats)) == (["t1", DEFAULT], {2})


def test_no_member_leaves_the_first_rung_without_a_successor():
    strategy, seats = played(candidates=9)
    assert [n for n, (_, steps) in outcomes(strategy).items() if steps == 248] == [1]
    assert seats[:61] == [8] * 61


def test_a_member_that_fails_is_replaced_or_its_seat_given_up():
    def fails(run, step):
        return step == 80 and run.candidate.values.get("n") == 3

    assert outcomes(played(fails=fails)[0])[8][0] == 80
    assert played(candidates=8, fails=fails)[1][9:11] == [8, 7]


def test_a_population_whose_members_all_fail_ends():
    strategy, _ = played(fails=lambda run, step: True)
    assert (len(strategy.sweep.trials), ranking(strategy)) == (20, [])


@pytest.mark.parametrize("members", range(2, 9))
@pytest.mark.parametrize("episode", [0, 200, 1000])
def test_a_timetable_fits_its_budget_and_each_round_is_shared_out_whole(members, episode):
    table = Timetable.of(300_000, members, 2, episode, 1)
    spells = [max(steps, episode) for _, steps in table.evaluations(0)]
    spent = table.steps + members * sum(spells[:2]) + (table.kept + 1) * spells[2]
    assert 0.98 * 300_000 < spent <= 300_000
    for step in (0, table.steps - 1):
        assert table.own_steps(step) * table.seats(step) == table.round_steps
        assert table.own_steps(step) % 2 == 0


@pytest.mark.parametrize(("episode", "members"), [(150, 8), (200, 6), (400, 4), (2000, 3)])
def test_long_episodes_leave_room_for_fewer_members(episode, members):
    # Evaluation may take 5,000 steps. With episodes of 200, seven members would take
    # 14 * 200 + 5 * 500 = 5,300, and six take 12 * 200 + 4 * 500 = 4,400.
    assert Timetable.of(20_000, 8, 1, episode, 1).members == members
