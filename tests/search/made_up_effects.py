"""Plays `explain` on made-up runs, in which each key's true effect is known."""

from tests.search.made_up import STEPS
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.changes import Change, Questions
from tune_rl.search.strategy.explaining import Explainer
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Report


def switches(count, first=0):
    """Keys k0, k1 and so on, which the pick has at 0. The `first` are asked about one by one."""
    values = {f"k{index}": 0 for index in range(count)}
    changes = [Change(key, "1", 0, 1, values | {key: 1}) for key in values]
    return Questions(values, changes[:first], [[change] for change in changes[first:]])


def explained(questions, score, budget=32, slots=1):
    """The explanation and the ledger. `score(run)` is a run's last score, or None if it fails."""
    ledger = Ledger(STEPS, Budget(STEPS))
    pick = ledger.candidate("a", questions.values)
    explainer = Explainer(ledger, pick, questions, budget * STEPS, STEPS)

    def finish(run, last):
        if last is not None:
            start = run.parent.steps if run.parent else 0
            ledger.record(run, Report(run.steps, last, run.steps - start))
        ledger.end(run, "failed" if last is None else "finished")

    ledger.add(searched := ledger.missing(pick, "search", 0)[0])
    finish(searched, score(searched))
    for run in explainer.runs(pick):
        if run:
            ledger.add(run)
        if not run or len(ledger.live) >= slots:
            newest = list(ledger.live.values())[-1]
            finish(newest, score(newest))
    for run in list(ledger.live.values()):
        finish(run, score(run))
    return explainer.found(), ledger
