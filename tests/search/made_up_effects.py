"""Plays `explain` on made-up runs, in which each key's true effect is known."""

from tests.search.made_up import STEPS, report
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.roles import Role
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.changes import Change, Questions
from tune_rl.search.strategy.explaining import Explainer


def switches(count, first=0):
    """Keys k0, k1 and so on, which the pick has at 0. The `first` are asked about one by one."""
    values = {f"k{index}": 0 for index in range(count)}
    changes = [Change(key, "1", 0, 1, values | {key: 1}) for key in values]
    return Questions(values, changes[:first], [[change] for change in changes[first:]])


def explainer(questions, score, budget, sweep=None):
    """Of config t000, after its one run of a search."""
    if not sweep:
        sweep, role = Sweep(), Role("t000", "a", questions.values, seed=0, steps=STEPS)
        sweep.start(searched := Trial("t000", role))
        sweep.record(searched, {"timesteps_total": STEPS, "score": score(role)})
        sweep.end(searched, "finished")
    return Explainer(sweep, Setup(STEPS), Budget(STEPS, budget * STEPS), "t000", questions)


def explained(questions, score, budget=32, slots=1):
    """The explanation and the sweep. `score(role)` is a run's last score, or None if it fails."""
    search = explainer(questions, score, budget)
    live = search.sweep.live
    while (run := search.ask()) or live:
        if not run or len(live) >= slots:
            run = list(live.values())[-1]
            steps, start = run.role.steps, run.role.parent[1] if run.role.parent else 0
            if (last := score(run.role)) is None:
                search.end(run, "failed")
            else:
                report(search, run, steps, last, steps - start)
    return search.found(), search.sweep
