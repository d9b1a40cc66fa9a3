"""Halving over a shared replay, on made-up runs that act and catch up as real ones do."""

import copy
import dataclasses
import math

import numpy as np
import pytest

from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.halving import Pace
from tune_rl.search.strategy.shared_halving import SharedHalving, SharedSettings

TOTAL, ROUND, EPISODE = 40_000, 100, 50


@dataclasses.dataclass
class Machine:
    """Config n scores n. Runs take turns at random, and config 1 gets ten times as many."""

    slots: int = 2
    seed: int = 0
    failing: int | None = None
    rounds: int = 0

    def search(self, sweep=None, total=TOTAL):
        field = [Candidate("" if n else DEFAULT, "dqn", {"n": n}) for n in range(20)]
        task = field, Pace(lambda: self.slots, 1e-3, 1e-3), EPISODE, SharedSettings()
        return SharedHalving(sweep or Sweep(), Setup(5000), Budget(1, total), *task)

    def play(self, search, iterations=math.inf):
        rng, live = np.random.default_rng(self.seed), search.sweep.live
        at_start = dict.fromkeys(live.values(), self.rounds)
        while iterations > 0:
            while len(live) < self.slots and (run := search.ask()):
                at_start[run] = self.rounds
            if not live:
                break
            runs = [r for r in live.values() for _ in range(10 if r.role.values["n"] == 1 else 1)]
            run = runs[rng.integers(len(runs))]
            self.step(search, run, at_start[run])
            iterations -= 1
        return search.sweep

    def step(self, search, run, rounds_at_start):
        role, number = run.role, run.role.values["n"]
        if number == self.failing:
            return search.end(run, "failed")
        if role.parent and not run.results:
            run.results = list(search.sweep.trials[role.parent[0]].results)
        acts = run.timesteps >= ROUND * rounds_at_start
        self.rounds += acts
        steps = ROUND * self.rounds if acts else run.timesteps + ROUND
        is_last = steps >= role.steps
        played = is_last * max(SharedSettings().evaluation_steps(role.steps), EPISODE)
        costs = {"env_steps_this_iter": acts * ROUND + played, "evaluation_steps_this_iter": played}
        score = {"score": number, "score_timesteps": steps} if is_last else {"score_timesteps": 0}
        search.sweep.record(run, costs | score | {"timesteps_total": steps, "time_total_s": 1})
        if search.decide(run) == "pause":
            return search.end(run, "paused")
        return search.end(run, "finished") if is_last else None


def last_stages(sweep):
    runs = (run for run in sweep.trials.values() if run.role.stage == "halving")
    return [run.role.round for run in runs]


def annealed(sweep):
    return [run for run in sweep.trials.values() if run.role.stage == "anneal"]


@pytest.mark.parametrize("slots", [1, 2, 3, 64])
def test_on_any_number_of_cores_the_runs_are_judged_on_the_same_steps(slots):
    machine = Machine(slots)
    sweep = machine.play(machine.search())
    assert last_stages(sweep) == [2, *[0] * 8, 1, 1, 1, 1, 2, 3, 3]
    first = [run.measurements("score")[0].step for run in list(sweep.trials.values())[:16]]
    assert max(first) - min(first) <= ROUND
    assert [run.role.values["n"] for run in annealed(sweep)] == [15, 14]
    assert 0.95 * TOTAL < sweep.steps_spent <= TOTAL - 2 * EPISODE
    expected = SharedSettings().training_steps(TOTAL, EPISODE)
    assert annealed(sweep)[0].timesteps == pytest.approx(expected, rel=0.1)


def test_a_fast_learner_takes_no_more_of_the_steps_than_a_slow_one():
    machine = Machine()
    dropped = list(machine.play(machine.search()).trials.values())[1:9]
    acted = [run.steps_spent - run.evaluation_steps for run in dropped]
    assert max(acted) - min(acted) <= ROUND < min(acted)


def test_a_failed_run_makes_room():
    machine = Machine(failing=3)
    sweep = machine.play(machine.search())
    assert len(last_stages(sweep)) == 17
    assert sweep.steps_spent <= TOTAL


@pytest.mark.parametrize("seed", range(10))
def test_stopped_anywhere_it_goes_on_to_the_same_runs(seed):
    machine = Machine(slots=seed % 3 + 1, seed=seed)
    stopped = machine.play(machine.search(), 170 * seed + 5)
    resumed = machine.play(machine.search(copy.deepcopy(stopped)))
    assert last_stages(resumed) == [2, *[0] * 8, 1, 1, 1, 1, 2, 3, 3]
    assert 0.95 * TOTAL < resumed.steps_spent <= TOTAL


@pytest.mark.parametrize(("episode", "runs"), [(0, 16), (400, 8), (800, 4), (2000, 2)])
def test_long_episodes_leave_room_for_fewer_runs(episode, runs):
    # From each stage on there are 34, 18, 10 and 6 evaluations, which may take 10,000 steps.
    settings = SharedSettings()
    assert settings.size(settings.first_stage(30_000, episode)) == runs
