"""Plays `explain` on made-up runs, in which each key's true effect is known."""

from tests.search.made_up import STEPS, report
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.roles import Role
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.changes import Change, Factor, FactorSet
from tune_rl.search.strategy.explaining import Explainer


def factor(key, *others, kept=0, log_rate=lambda value: 0):
    def change(value):
        return Change(str(value), value, lambda now: now | {key: value}, log_rate=log_rate(value))

    return Factor(key, kept, list(map(change, others)))


def questions_of(*factors):
    return FactorSet({each.key: each.kept for each in factors}, list(factors))


def switches(count):
    """Keys k0, k1 and so on, which the pick has at 0."""
    return questions_of(*(factor(f"k{index}", 1) for index in range(count)))


def explainer(questions, score, budget, sweep=None):
    """Of config t000, after its one run of a search."""
    if not sweep:
        sweep, role = Sweep(), Role("t000", "a", questions.values, seed=0, steps=STEPS)
        sweep.start(searched := Trial("t000", role))
        sweep.record(searched, {"timesteps_total": STEPS, "score": score(role)})
        sweep.end(searched, "finished")
    return Explainer(sweep, Setup(STEPS), Budget(STEPS, budget * STEPS), "t000", questions)


def explained(questions, score, budget=32, slots=1, sweep=None, more=lambda role: {}):
    """The explanation and the sweep. `score(role)` is a run's last score, or None if it fails."""
    search = explainer(questions, score, budget, sweep)
    live = search.sweep.live
    while (run := search.ask()) or live:
        if not run or len(live) >= slots:
            run = list(live.values())[-1]
            if (last := score(run.role)) is None:
                search.end(run, "failed")
            else:
                report(search, run, run.role.steps, last, run.role.steps, **more(run.role))
    return search.found(), search.sweep
