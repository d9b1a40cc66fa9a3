"""The configs that `searcher: auto` tries, in order. What it tries later depends on the results."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.strategy.auto import Auto
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Candidate, Values

_DRAWS_IN_VAIN = 50  # after which a space counts as used up


def auto_strategy(
    searches: Sequence[AlgorithmSearch],
    ledger: Ledger,
    seed: int,
    points: Sequence[Values] = (),
    trials: int | None = None,
) -> Auto:
    """With `trials` and no limit on steps, it runs that many candidates, with no race or check."""
    by_name = {search.algorithm: search for search in searches}
    repeats = math.isfinite(ledger.budget.steps) or not trials

    def source(ledger: Ledger) -> Iterator[Candidate | None]:
        return _at_most(trials, _in_order(searches, ledger, seed, points))

    def grace(candidate: Candidate) -> float:
        return by_name[candidate.algorithm].grace(candidate.values)

    return Auto(ledger, source, repeats, repeats, grace)


def _at_most(count: int | None, source: Iterator[Candidate | None]) -> Iterator[Candidate | None]:
    """Passes each candidate on once."""
    seen: set[str] = set()
    for candidate in source:
        if candidate is None:
            yield None
        elif candidate.name not in seen:
            seen.add(candidate.name)
            yield candidate
            if len(seen) == count:
                return


def _in_order(
    searches: Sequence[AlgorithmSearch], ledger: Ledger, seed: int, points: Sequence[Values]
) -> Iterator[Candidate | None]:
    """Points first, then the algorithms in turn. The default is the first algorithm's."""
    first = searches[0].algorithm
    default = ledger.default(first)
    for values in map(dict, points):
        yield ledger.candidate(values.pop("algorithm", first), values)
    turns = itertools.zip_longest(*(_draws(search, ledger, seed) for search in searches))
    drawn = (candidate for turn in turns for candidate in turn if candidate)
    yield from itertools.islice(drawn, len(searches))
    yield default
    yield from drawn


def _draws(search: AlgorithmSearch, ledger: Ledger, seed: int) -> Iterator[Candidate]:
    """The portfolio, and then samples. Keys that a portfolio lacks are sampled too."""
    seen, in_vain = set(), 0
    for number in itertools.count():
        rng = np.random.default_rng([seed, number])
        values = {key: span.at(rng.random()) for key, span in search.ranges.items()}
        known = search.portfolio[number] if number < len(search.portfolio) else {}
        candidate = ledger.candidate(search.algorithm, search.repaired(values | known))
        if candidate.name not in seen:
            seen.add(candidate.name)
            in_vain = 0
            yield candidate
        elif (in_vain := in_vain + 1) > _DRAWS_IN_VAIN:
            return
