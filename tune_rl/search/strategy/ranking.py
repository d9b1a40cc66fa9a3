"""Orders candidates by their runs in the search and the race."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tune_rl.records.roles import CHOOSING, JUDGING
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Candidate, Run

# Merit is in units of how much a task's configs differ. The constants were chosen in replay.
CURVE_WEIGHT = 0.4  # of the scores on the way, beside the last
WORST_ON_THE_WAY = -2.0  # since an untrained policy can be worse by any amount
ORDER_WEIGHT = 0.1  # of the logarithm of a candidate's place in the order


def ranked(
    ledger: Ledger, field: Sequence[Candidate], seeds: int = 1, places: Mapping[str, int] = {}
) -> list[Candidate]:
    """Best first, by their first `seeds` seeds, which all of them have ended.

    `places` are in the order of promise. They keep one lucky run from overruling it. Those
    that keep the constraints come before all that do not.
    """
    runs = {
        candidate.name: [
            run for repeat in ledger.ended(candidate, *CHOOSING)[:seeds] for run in repeat
        ]
        for candidate in field
    }
    merit = {name: -ORDER_WEIGHT * math.log1p(places.get(name, 0)) for name in runs}
    for rivals in zip(*runs.values(), strict=True):  # on one seed and task
        best = max(map(ledger.value, rivals))
        for run in rivals:
            merit[run.candidate.name] += _merit(ledger, run, best) / len(ledger.tasks)
    order = _with_ties_broken(sorted(field, key=lambda each: -merit[each.name]), runs)
    return sorted(order, key=lambda each: ledger.excess([runs[each.name]]))


def by_constraints(ledger: Ledger, order: Sequence[Candidate]) -> list[Candidate]:
    """Sorts by the constraints, and otherwise keeps the order.

    First come those that keep them on new seeds, then those that have kept them so far, and then
    the rest, the nearest first.
    """

    def place(candidate: Candidate) -> tuple[float, bool]:
        judged = ledger.ended(candidate, *JUDGING)
        beyond = ledger.excess(judged or ledger.ended(candidate, *CHOOSING))
        return beyond, not judged

    return sorted(order, key=place) if ledger.constraints else list(order)


def _merit(ledger: Ledger, run: Run, best: float) -> float:
    """The last score counts in full, so that a collapse weighs as much as it costs."""
    unit = ledger.unit(run.task)
    last = (ledger.value(run) - best) / unit
    if not run.has_score:
        return last + (1 + CURVE_WEIGHT) * WORST_ON_THE_WAY
    on_the_way = [max((score - best) / unit, WORST_ON_THE_WAY) for score in _scores(run)]
    return last + CURVE_WEIGHT * sum(on_the_way) / len(on_the_way)


def _scores(run: Run) -> list[float]:
    return [report.score for report in run.curve if math.isfinite(report.score)]


def _with_ties_broken(order: list[Candidate], runs: Mapping[str, list[Run]]) -> list[Candidate]:
    """Candidates whose evaluations all agree share their places out by the training return."""

    def training_return(candidate: Candidate) -> float:
        returns = [run.curve[-1].training_return for run in runs[candidate.name] if run.curve]
        return -math.inf if math.isnan(sum(returns)) else sum(returns)

    def evaluations(run: Run) -> tuple[object, ...]:
        """The different scores that it had, and its last unless it failed."""
        return tuple(dict.fromkeys(_scores(run))), run.score if run.has_score else None

    ties: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, candidate in enumerate(order):
        ties[tuple(map(evaluations, runs[candidate.name]))].append(place)
    result = list(order)
    for tied in ties.values():
        by_return = sorted((order[place] for place in tied), key=training_return, reverse=True)
        for place, candidate in zip(tied, by_return, strict=True):
            result[place] = candidate
    return result
