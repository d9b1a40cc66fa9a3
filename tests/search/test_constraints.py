import pytest

from tests.search.made_up import advice, confirm, number, play, strategy
from tune_rl import ConfigError
from tune_rl.records.constraints import Constraint, excess, in_words
from tune_rl.records.history import Sweep
from tune_rl.sweep.file.reading import read_plan

COST = Constraint("cost", "cost", None, 1.0)


def searched(score, cost):
    search = strategy(count=12, sweep=Sweep(constraints=[COST]))
    more = {"more": lambda run: {"cost": cost(run)}}
    return play(search, score, slots=2, **more), more


def test_limits_by_hand():
    both = [COST, Constraint("wins", "w", 0.5, None)]
    assert excess(both, [{"cost": 0.5, "w": 0.5}, {"cost": 1.5, "w": 0.5}]) == 0
    assert excess(both, [{"cost": 3.0, "w": 0.25}]) == 2.5
    assert excess(both, [{"cost": 0.0}]) == float("inf")
    assert in_words([COST], [{"cost": 0.25}]) == "It keeps the constraints: cost 0.25 (at most 1)."


def test_the_best_config_that_keeps_the_limit_wins_though_others_score_more():
    def score(run):
        return 100.0 if number(run) in (0, 1, 2, 3) else 50.0 - number(run)

    search, more = searched(score, lambda run: 2.0 if number(run) < 4 else 0.5)
    for found in (advice(search), advice(confirm(search, score, 4, top=9, **more))):
        assert (found["config"], found["verdict"]) == ({"n": 4}, "better")
        assert found["constraints"] == [{"metric": "cost", "mean": 0.5, "met": True}]
        assert "The default config scores 100.0, but breaks them: cost 2" in found["text"]


def test_a_pick_that_breaks_the_limit_on_new_seeds_gives_way():
    def cost(run):
        return 5.0 if number(run) == 0 and run.stage == "check" else 0.0

    found = advice(searched(lambda run: {0: 100.0, 2: 90.0}.get(number(run), 10.0), cost)[0])
    assert found["config"] == {"n": 2}
    assert len(found["scores"]) >= 3


def test_where_none_keeps_it_the_verdict_says_so():
    found = advice(searched(lambda run: 10.0, lambda run: 2.0 + abs(number(run) - 5))[0])
    assert (found["verdict"], found["config"]) == ("infeasible", {"n": 5})
    assert found["constraints"] == [{"metric": "cost", "mean": 2.0, "met": False}]
    assert "No config kept the constraints" in found["text"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"constraints": {"cots": {"max": 1}}}, "Did you mean 'cost'.*add info_keys"),
        ({"constraints": {"cost": 1}}, "constraints.cost: takes limits"),
        ({"constraints": {"cost": {}}}, "needs a min or a max"),
        ({"constraints": {"cost": {"min": 2, "max": 1}}}, "min 2 is above max 1"),
        ({"constraints": {"cost": {"max": 1}}, "scheduler": "pbt"}, "by their metric alone"),
    ],
)
def test_bad_constraints_are_refused(changes, cause):
    sweep = {"algorithm": "ppo", "env": "CartPole-v1", "config": {"info_keys": ["cost"]}}
    with pytest.raises(ConfigError, match=cause):
        read_plan(sweep | changes, {})
