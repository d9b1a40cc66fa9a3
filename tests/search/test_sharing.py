"""The strategy of a population, on made-up scores."""

import math

import pytest

from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.population import Population, Timetable
from tune_rl.search.strategy.runs import Report

TIMETABLE = Timetable(8, 8, 1, 1, 1000)


def played(candidates=20, fails=lambda run, step: False, timetable=TIMETABLE):
    """Rounds in step, as the replay enforces them. Config n scores n, and the default the least."""
    ledger = Ledger(100, Budget(100, 1000, math.inf))
    field = [ledger.default("dqn")]
    field += [ledger.candidate("dqn", {"n": n}) for n in range(1, candidates)]
    strategy, seats = Population(ledger, field, timetable), []

    def report(run, step):
        is_scored = any(at <= step for at, _ in timetable.evaluations(run.joined_at))
        score = run.candidate.values.get("n", 0) if is_scored else math.nan
        if fails(run, step):
            strategy.end(run, "failed")
        elif not strategy.tell(run, Report(step, score)):
            strategy.end(run, "pruned")
        elif step == timetable.steps:
            strategy.end(run, "finished")

    for step in range(8, timetable.steps + 1, 8):
        while run := strategy.ask():
            for earlier in range(8, step, 8):
                if run.status == "running":
                    report(run, earlier)
        assert strategy.seats == len(ledger.live)
        seats.append(strategy.seats)
        for run in list(ledger.live.values()):
            report(run, step)
    assert strategy.ask() is None
    return strategy, seats


def outcomes(strategy):
    runs = strategy.ledger.runs.values()
    return {run.candidate.values.get("n", 0): (run.joined_at, run.steps_done) for run in runs}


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
    assert [each.values.get("n") for each in strategy.ranking()] == [11, 10, 9, None]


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
    assert (len(strategy.ledger.runs), strategy.ranking()) == (20, [])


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
