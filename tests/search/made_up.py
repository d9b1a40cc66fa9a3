"""Plays a strategy on made-up runs, whose true scores are known."""

import copy
import itertools
import math

import numpy as np

from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.search.strategy.auto import Auto, AutoSettings, CheckPlan
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.confirmation import Confirmation
from tune_rl.search.strategy.recommendation import recommend

STEPS = 100
POINTS = (20, 50, 75, 100)
NO_RACE, NO_CHECK = {"race_share": 0}, {"check": CheckPlan(0, 0)}


def strategy(
    budget=32, count=200, algorithms=("a",), tasks=1, seed=0, sweep=None, grace=0, **settings
):
    """Config n is called t00n, but for config 1, which is the default."""
    names = ["t000", DEFAULT, *(f"t{number:03d}" for number in range(2, count))][:count]
    in_order = zip(names, itertools.cycle(algorithms))
    candidates = [Candidate(name, each, {"n": n}) for n, (name, each) in enumerate(in_order)]
    limits = budget if isinstance(budget, Budget) else Budget(1.15 * STEPS, budget * STEPS)
    setup, source = Setup(STEPS, tasks, seed), lambda estimates: candidates
    return Auto(sweep or Sweep(), setup, limits, source, AutoSettings(**settings), lambda _: grace)


def report(search, run, steps, score, spent=None, **more):
    """Gives the strategy a result, and ends the run if that is due."""
    result = {"timesteps_total": steps, search.sweep.metric: score, **more}
    search.sweep.record(run, result | ({} if spent is None else {"env_steps_this_iter": spent}))
    if (decision := search.decide(run)) != "continue":
        search.end(run, "pruned" if decision == "prune" else "paused")
    elif steps >= run.role.steps:
        search.end(run, "finished")


def advance(search, run, curve, seconds=0.0, **more):
    """One iteration. Evaluation adds 15% to its cost."""
    steps = next(point for point in POINTS if point > run.timesteps)
    if (score := curve(steps)) is None:
        search.end(run, "failed")
    else:
        cost, seconds = round(1.15 * (steps - run.timesteps)), seconds * steps / STEPS
        report(search, run, steps, score, cost, time_total_s=seconds, **more)


def rising(run, steps):
    return steps / STEPS


def play(search, final, slots=1, shape=rising, stop_after=math.inf, more=lambda run: {}):
    """`final(role)` is a run's last score, or None if it fails."""
    live = {run: final(run.role) for run in search.sweep.live.values()}
    while len(search.sweep.trials) < stop_after:
        while len(live) < slots and (run := search.ask()):
            live[run] = final(run.role)
        if not live:
            break
        for run, last in list(live.items()):
            role = run.role
            advance(search, run, lambda at, r=role, s=last: s and s * shape(r, at), **more(role))
            if run.status != "running":
                del live[run]
    return search


def as_read(search):
    """The sweep as a new process would find it."""
    return copy.deepcopy(search.sweep)


def confirm(search, final, seeds, top=3, **options):
    """As `confirm_sweep` does it, once the search has given its advice."""
    sweep = search.sweep
    sweep.looks = max(trial.role.look for trial in sweep.trials.values())
    field, default = [*ranking(search)[:top], DEFAULT], search.candidates[DEFAULT]
    return play(Confirmation(sweep, search.setup, field, default, seeds), final, **options)


def advice(search):
    found = recommend(search.sweep, lambda role: role.values)
    return found and found.recommendation.to_dict()


def ranking(search):
    found = recommend(search.sweep, lambda role: role.values)
    return found.ranking if found else []


def roles(search):
    return [trial.role for trial in search.sweep.trials.values()]


def number(role):
    return role.values["n"]


def noisy(means, noise=1.0, seed=0):
    def final(role):
        rng = np.random.default_rng([seed, number(role), role.seed, role.task])
        return means(number(role)) + noise * rng.normal()

    return final
