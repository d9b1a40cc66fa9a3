"""Plays a strategy on made-up runs, whose true scores are known."""

import itertools
import math

import numpy as np

from tune_rl.records.roles import DEFAULT
from tune_rl.search.strategy.auto import Auto
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.confirmation import confirmation_runs
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.recommendation import final_ranking, recommend
from tune_rl.search.strategy.runs import Candidate, Report

STEPS = 100
POINTS = (20, 50, 75, 100)


def strategy(budget=32, count=200, algorithms=("a",), tasks=1, seed=0, **options):
    names = ["t000", DEFAULT, *(f"t{number:03d}" for number in range(2, count))][:count]
    in_order = zip(names, itertools.cycle(algorithms))
    candidates = [Candidate(name, each, {"n": n}) for n, (name, each) in enumerate(in_order)]
    limits = budget if isinstance(budget, Budget) else Budget(1.15 * STEPS, budget * STEPS)
    return Auto(Ledger(STEPS, limits, tasks, seed), lambda ledger: iter(candidates), **options)


def advance(search, run, curve, seconds=0.0, **more):
    """One iteration. Evaluation adds 15% to its cost."""
    steps = next(point for point in POINTS if point > run.steps_done)
    score, share = curve(steps), (steps - run.steps_done) / STEPS
    if score is None:
        search.end(run, "failed")
        return
    report = Report(steps, score, round(1.15 * share * STEPS), share * seconds, **more)
    if not search.tell(run, report):
        search.end(run, "pruned")
    elif steps == STEPS:
        search.end(run, "finished")


def rising(run, steps):
    return steps / STEPS


def play(search, final, slots=1, shape=rising, stop_after=math.inf, more=lambda run: {}):
    """`final(run)` is a run's last score, or None if it fails."""
    live = {run: final(run) for run in search.ledger.live.values()}
    while len(search.ledger.runs) < stop_after:
        while len(live) < slots and (run := search.ask()):
            live[run] = final(run)
        if not live:
            break
        for run, last in list(live.items()):
            advance(
                search, run, lambda steps, r=run, s=last: s and s * shape(r, steps), **more(run)
            )
            if run.status != "running":
                del live[run]
    return search


def confirm(search, final, seeds, top=3, **options):
    """As `confirm_sweep` does it, once the search has given its advice."""
    ledger, ranking = search.ledger, search.ranking()
    names = dict.fromkeys([*final_ranking(ledger, ranking)[:top], DEFAULT])
    ledger.look += 1
    field = [ledger.candidates[name] for name in names]
    search.follow(confirmation_runs(ledger, ranking[0], field, seeds))
    return play(search, final, **options)


def advice(search, sign=1):
    found = recommend(search.ledger, search.ranking(), lambda run: run.candidate.values, sign)
    return found and found.to_dict()


def number(run):
    return run.candidate.values["n"]


def noisy(means, noise=1.0, seed=0):
    def final(run):
        rng = np.random.default_rng([seed, number(run), run.seed, run.task])
        return means(number(run)) + noise * rng.normal()

    return final
