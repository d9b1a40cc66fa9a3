"""Properties of all strategies, on seeded random searches with failures, ties and restarts."""

from statistics import fmean

import numpy as np
import pytest

from tests.search.made_up import STEPS, advance, advice, as_read, ranking, report
from tests.search.made_up_effects import explainer, switches
from tune_rl.config.ranges import Range
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, JUDGING, Candidate
from tune_rl.records.scores import Scores
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.candidates import auto_strategy
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.confirmation import Confirmation
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.search.strategy.samplers import OptunaSearch, RandomSearch

RUN_COST = 1.15 * STEPS
ALGORITHMS = ("ppo", "a2c", "pqn", "dqn", "rainbow", "apex")
RANGES = {"lr": Range("loguniform", (1e-4, 1e-2))}
MOVES = {"higher rate": {"lr": [1e-4, 1e-3, 1e-2]}, "horizon": {"gamma": [0.9, 0.99, 0.999]}}


class World:
    """The circumstances of one search."""

    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        self.budget = seed % 100 + 1
        self.algorithms = ALGORITHMS[: rng.integers(1, 7)]
        self.slots = rng.choice([1, 2, 3, 8, 64])
        self.failing = rng.choice([0, 0, 0.1, 0.5, 1])
        self.restarting = rng.choice([0, 0.02])
        self.grain = rng.choice([0.001, 1, 1000])  # with the last, all scores tie
        self.means, self.lost = {}, 0

    def score(self, role):
        if self.rng.random() < self.failing / 4:
            return None
        mean = self.means.setdefault(role.config_name, self.rng.normal())
        return self.grain * round((mean + self.rng.normal()) / self.grain)

    def step(self, search, run):
        advance(search, run, lambda steps: self.score(run.role))

    def play(self, make, sweep=None, step=None):
        """To its end. A restart makes the strategy anew, and runs under way lose a result."""
        search = make(sweep or Sweep())
        for _ in range(20_000):
            while len(search.sweep.live) < self.slots and search.ask():
                pass
            if not (live := list(search.sweep.live.values())):
                return search
            (step or self.step)(search, live[self.rng.integers(len(live))])
            if self.rng.random() < self.restarting:
                search = make(as_read(search))
                for run in search.sweep.live.values():
                    if run.results:
                        self.lost += run.results.pop().value("env_steps_this_iter")
        pytest.fail("It does not end.")

    def limits(self):
        return Setup(STEPS), Budget(RUN_COST, self.budget * STEPS)

    def assert_keeps_budget(self, steps):
        """The first run always starts, and a run that has begun may repeat what a restart lost."""
        assert steps <= max(self.budget * STEPS, RUN_COST) + self.lost


def assert_not_behind_default(search):
    if not (found := advice(search)):
        return
    sweep, scores = search.sweep, Scores(search.sweep)
    own, of_default = (
        [scores.of_repeat(runs) for runs in sweep.repeats(name, *JUDGING)]
        for name in (sweep.trials[found["trial"]].role.config_name, DEFAULT)
    )
    has_default = any(map(scores.has_score, sweep.configs.get(DEFAULT, ())))
    if own and of_default and has_default:
        assert fmean(own) >= fmean(of_default)
        assert found["score"] >= found["default_score"]


def confirmed(world, search):
    search.sweep.looks, field = 1, [*ranking(search)[:3], DEFAULT]
    default, runs = Candidate(DEFAULT, "ppo", {}), len(search.sweep.trials)
    done = world.play(lambda s: Confirmation(s, Setup(STEPS), field, default, 3), search.sweep)
    assert len(done.sweep.trials) - runs <= 3 * (len(field) + 2)
    return done


@pytest.mark.parametrize("seed", range(100))
def test_auto(seed):
    world = World(seed)
    searches = [
        AlgorithmSearch(name, STEPS, {"env": "CartPole-v1"}, RANGES, [{"lr": 1e-3}], MOVES)
        for name in world.algorithms
    ]
    search = world.play(lambda sweep: auto_strategy(sweep, *world.limits(), searches, seed))
    world.assert_keeps_budget(search.sweep.steps_spent)
    if not world.failing:
        assert search.sweep.steps_spent > world.budget * STEPS - 2 * RUN_COST
    assert_not_behind_default(search)
    if ranking(search):
        assert_not_behind_default(confirmed(world, search))


@pytest.mark.parametrize("seed", range(0, 200, 9))
@pytest.mark.parametrize("kind", [RandomSearch, OptunaSearch])
def test_samplers(kind, seed):
    world = World(seed)

    def make(sweep):
        pruner = Pruner.geometric(STEPS, None, 3) if seed % 2 else None
        return kind(sweep, *world.limits(), "ppo", RANGES, 60, seed, (), pruner)

    search = world.play(make)
    world.assert_keeps_budget(search.sweep.steps_spent)
    if ranking(search):
        assert_not_behind_default(confirmed(world, search))


@pytest.mark.parametrize("seed", range(1, 200, 7))
def test_explain(seed):
    world = World(seed)
    questions = switches(world.rng.integers(1, 13))

    def make(sweep):
        return explainer(questions, lambda role: 0.0, world.budget, sweep if sweep.trials else None)

    def step(search, run):
        if (score := world.score(run.role)) is None:
            search.end(run, "failed")
        else:
            report(search, run, STEPS, score, spent=STEPS)

    search = world.play(make, step=step)
    assert search.sweep.steps_spent - STEPS <= world.budget * STEPS
    assert_not_behind_default(search)
