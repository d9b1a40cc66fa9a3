"""The search for the best policy, on made-up runs whose curves are known."""

import copy
import dataclasses
import math

import numpy as np
import pytest

from tune_rl.records.checks import steps_to_learn
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.schedules import schedule_value
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.halving import Halving, HalvingSettings, Pace, ceiling

TOTAL, ITERATION = 3_200_000, 2500


@dataclasses.dataclass
class Machine:
    """Runs a search on so many slots. `curve(n, steps)` gives a result of config n."""

    curve: object
    slots: int = 2
    step_s: object = lambda n: 1e-4
    process_s: float = 3
    now: float = 0.0

    def search(self, total=TOTAL, seconds=math.inf, sweep=None, configs=20):
        field = [Candidate("" if n else DEFAULT, "a", {"n": n}) for n in range(configs)]
        budget = Budget(1, total, self.now + seconds, lambda: self.now)
        pace = Pace(lambda: self.slots, 5e-5, 1e-4)
        return Halving(sweep or Sweep(), Setup(100_000), budget, field, pace)

    def play(self, search, iterations=math.inf):
        self.busy, due = 0.0, dict.fromkeys(search.sweep.live.values(), self.now)
        while iterations > 0:
            start_s = 0 if due else self.process_s  # with no run left, Tune keeps one process
            while len(due) < self.slots and (run := search.ask()):
                due[run] = self.now + (start_s if due else 0)
            if not due:
                break
            run = min(due, key=lambda run: due[run] + self.seconds_of(run))
            self.now = due[run] = due[run] + self.seconds_of(run)
            self.busy += self.seconds_of(run)
            self.step(search, run)
            iterations -= 1
            if run.status != "running":
                del due[run]
        return search.sweep

    def seconds_of(self, run):
        return ITERATION * self.step_s(run.role.values["n"])

    def step(self, search, run):
        if run.role.parent and not run.results:  # a branch gets them only once it has started
            run.results = list(search.sweep.trials[run.role.parent[0]].results)
        steps = run.timesteps + ITERATION
        if (result := self.curve(run.role.values["n"], steps)) is None:
            return search.end(run, "failed")
        seconds = (run.last("time_total_s") if run.results else 0) + self.seconds_of(run)
        result = result if isinstance(result, dict) else {"score": result}
        is_last = steps >= run.role.steps or seconds >= (run.role.seconds or math.inf)
        cost = ITERATION + round(is_last * 1.5 * HalvingSettings().evaluation_steps(run.role.steps))
        clocks = {"timesteps_total": steps, "time_total_s": seconds, "env_steps_this_iter": cost}
        search.sweep.record(run, result | clocks)
        if search.decide(run) == "pause":
            return search.end(run, "paused")
        return search.end(run, "finished") if is_last else None


def rounds(sweep):
    """The last stage of each run, by its config's number."""
    runs = (run for run in sweep.trials.values() if run.role.stage == "halving")
    return {run.role.values["n"]: run.role.round for run in runs}


def annealed(sweep):
    return [run for run in sweep.trials.values() if run.role.stage == "anneal"]


def by_number(n, steps):
    return n * steps / 1e5


def test_the_better_half_goes_on_and_the_default_stays_until_the_last_choice():
    machine = Machine(by_number)
    sweep = machine.play(machine.search())
    assert rounds(sweep) == {0: 2, 1: 0, 2: 0, 3: 0, 4: 0, 5: 1, 6: 1, 7: 3}
    [last] = annealed(sweep)
    assert (last.role.parent[0], last.status) == ("t006", "finished")
    assert 0.9 * 0.55 * TOTAL < last.timesteps < 0.55 * TOTAL  # evaluation takes the rest
    assert 0.97 * TOTAL < sweep.steps_spent <= TOTAL


def test_the_anneal_s_schedule_holds_the_rate_for_as_long_as_its_parent_did():
    machine = Machine(by_number)
    [last] = annealed(machine.play(machine.search()))
    schedule = {key.split(".")[1]: v for key, v in last.role.values.items() if "schedule" in key}
    start, end = last.role.parent[1], last.role.steps
    steps = (0, start, (start + end) / 2, end)
    rates = [schedule_value(schedule | {"steps": end}, 1.0, step) for step in steps]
    assert rates == pytest.approx([1, 1, 0.51, 0.02])


def test_a_run_that_still_rises_beats_one_that_stands_still_a_little_ahead():
    def curve(n, steps):
        score = {1: 1000, 2: 900 * steps / 230_000, 3: 990}.get(n, 0)
        return {"score": score, "episode_reward_mean": score}

    machine = Machine(curve)
    assert rounds(machine.play(machine.search()))[2] == 3


def test_where_all_scores_tie_the_run_that_has_found_the_reward_goes_on():
    def curve(n, steps):
        return {"score": 0, "episode_reward_mean": 0.06 + 1000 / steps if n == 2 else 0}

    machine = Machine(curve)
    assert rounds(machine.play(machine.search()))[2] == 3


def test_a_run_has_learned_when_its_return_has_made_nearly_all_of_its_rise():
    machine = Machine(lambda n, steps: {"score": n, "episode_reward_mean": min(steps, 402_500)})
    [last] = annealed(machine.play(machine.search()))
    assert steps_to_learn(last.final) == 382_500  # from 2,500 at the first result


def test_a_huge_rise_from_a_terrible_start_does_not_outweigh_the_scores():
    def curve(n, steps):
        returned = -1e12 / steps if n == 1 else -100
        return {"score": -1e4 if n == 1 else -100 - n, "episode_reward_mean": returned}

    machine = Machine(curve)
    assert rounds(machine.play(machine.search()))[1] == 0


@pytest.mark.parametrize(("total", "width"), [(10_000, 1), (30_000, 2), (120_000, 4), (250_000, 8)])
def test_a_small_total_starts_with_fewer_runs(total, width):
    machine = Machine(by_number)
    sweep = machine.play(machine.search(total))
    assert (len(rounds(sweep)), len(annealed(sweep))) == (width, 1)


@pytest.mark.parametrize("slots", [1, 2, 3, 16])
def test_under_a_time_limit_every_slot_works_and_a_slow_config_gets_no_more_time(slots):
    machine = Machine(by_number, slots, step_s=lambda n: 5e-4 if n == 1 else 1e-4)
    sweep = machine.play(machine.search(math.inf, seconds=600))
    assert 570 < machine.now < 600
    assert machine.busy > 0.93 * slots * machine.now
    assert len(sweep.trials) - len(annealed(sweep)) == max(8, 4 * slots)
    slow, fast = sweep.trials["t000"], sweep.trials["t001"]
    assert slow.last("time_total_s") == pytest.approx(fast.last("time_total_s"), rel=0.1)
    assert all(run.progress > 0.98 for run in annealed(sweep))
    assert len({(run.role.config_name, run.role.seed) for run in sweep.trials.values()}) == len(
        sweep.trials
    )


@pytest.mark.parametrize("slots", [2, 4])
@pytest.mark.parametrize("seconds", [50, 600])
def test_under_a_time_limit_every_anneal_gets_a_good_part_of_its_run(seconds, slots):
    machine = Machine(by_number, slots)
    runs = annealed(machine.play(machine.search(math.inf, seconds)))
    assert len(runs) == slots
    assert all(run.role.start < 0.8 * run.timesteps for run in runs)
    assert machine.now < seconds


def test_runs_that_overrun_their_time_leave_enough_for_an_anneal():
    machine = Machine(by_number, step_s=lambda n: 1e-4 if n in (0, 7) else 0.04)
    runs = annealed(machine.play(machine.search(math.inf, seconds=600)))
    assert runs[0].role.values["n"] == 7
    assert runs[0].timesteps > 1.3 * runs[0].role.start


def test_a_failed_run_makes_room_and_a_dropped_one_stands_in_for_a_failed_leader():
    def curve(n, steps):
        return None if n == 1 or (n == 8 and steps > 700_000) else by_number(n, steps)

    machine = Machine(curve)
    sweep = machine.play(machine.search())
    assert sorted(rounds(sweep)) == list(range(9))
    assert [run.role.parent[0] for run in annealed(sweep)] == [DEFAULT]


def test_it_ends_if_every_run_fails():
    machine = Machine(lambda n, steps: None)
    assert len(machine.play(machine.search()).trials) == 16


@pytest.mark.parametrize("seed", range(12))
def test_stopped_anywhere_it_goes_on_to_the_same_runs(seed):
    rng = np.random.default_rng(seed)
    slopes, total = rng.random(20), int(rng.choice([60_000, 150_000, 600_000]))
    machine = Machine(lambda n, steps: slopes[n] * steps, slots=int(rng.integers(1, 4)))
    whole = machine.play(machine.search(total))
    stopped = machine.play(machine.search(total), rng.integers(1, total / ITERATION * 0.9))
    resumed = machine.play(machine.search(total, sweep=copy.deepcopy(stopped)))
    assert (list(resumed.trials), rounds(resumed)) == (list(whole.trials), rounds(whole))
    assert resumed.steps_spent == pytest.approx(whole.steps_spent, abs=2 * ITERATION)
    assert not machine.search(total, sweep=resumed).ask()


def test_a_larger_total_goes_on_from_before_the_anneal_and_gets_as_far_as_one_search():
    machine = Machine(by_number)
    sweep = machine.play(machine.search())
    for total in (2 * TOTAL, 4 * TOTAL):
        sweep.is_concluded = True  # as by the journal's recommendation
        machine.play(machine.search(total, sweep=sweep))
    assert [run.id for run in annealed(sweep)] == [f"t006-annealed{n}" for n in ("", 2, 3)]
    assert {run.role.parent[0] for run in annealed(sweep)} == {"t006"}
    assert sweep.steps_spent <= 4 * TOTAL
    [at_once] = annealed(machine.play(machine.search(4 * TOTAL)))
    assert annealed(sweep)[-1].timesteps > at_once.timesteps


def balancing(n, steps, **changes):
    """As on CartPole."""
    length = min(steps / 100, 500)
    keys = ("score", "episode_reward_mean", "episode_reward_max", "episode_len_mean")
    return dict.fromkeys((*keys, "evaluation/episode_len_mean"), length) | changes


def test_at_a_ceiling_it_anneals_briefly_and_stops():
    machine = Machine(balancing)
    sweep = machine.play(machine.search())
    assert ceiling(sweep) == 500
    assert set(rounds(sweep).values()) == {0}
    assert len(annealed(sweep)) == 1
    assert sweep.steps_spent < 0.22 * TOTAL


@pytest.mark.parametrize(
    "changes",
    [
        {"episode_reward_max": 600},  # exploring has found more
        {"episode_reward_mean": 500},  # nothing was ever learned
        {"evaluation/episode_len_mean": 3},  # a prize near by
        {"score": 0, "episode_reward_mean": -5, "episode_reward_max": 0},  # standing still
    ],
)
def test_a_tie_that_may_be_a_plateau_is_no_ceiling(changes):
    machine = Machine(lambda n, steps: balancing(n, steps, **changes))
    assert machine.play(machine.search()).steps_spent > 0.97 * TOTAL
