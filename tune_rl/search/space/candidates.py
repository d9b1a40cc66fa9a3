"""The configs that `searcher: auto` tries, in order. What it tries later depends on the results."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tune_rl.records.roles import DEFAULT
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.diagnosis import Diagnosis, best_of
from tune_rl.search.strategy.auto import RUNGS, Auto, search_share
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Candidate, Values

OPENING_SHARE = 0.45  # of the search's room, in candidates. Pruning makes them cost less.
MOVES_FROM = 7  # with room for fewer repeats than this, too few are left after the opening
_ROOM_IF_TIMED = 11  # as under the default budget
_LONG_HORIZON = 0.999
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
        """A move, or a long horizon, may well show its gain only after the first rung."""
        steps = by_name[candidate.algorithm].grace(candidate.values)
        gamma = candidate.values.get("gamma")
        if candidate.move or (isinstance(gamma, float) and gamma >= _LONG_HORIZON):
            return max(steps, ledger.steps * sum(RUNGS) / 2)
        return steps

    return Auto(ledger, source, repeats, repeats, grace)


def first_candidates(
    searches: Sequence[AlgorithmSearch],
    ledger: Ledger,
    seed: int,
    points: Sequence[Values],
    count: int,
) -> list[Candidate]:
    """The default config, the points and the portfolios, with no regard to any result."""
    default, given, drawn = _sources(searches, ledger, seed, points)
    return list(filter(None, _at_most(count, itertools.chain([default], given, drawn))))


def _sources(
    searches: Sequence[AlgorithmSearch], ledger: Ledger, seed: int, points: Sequence[Values]
) -> tuple[Candidate, list[Candidate], Iterator[Candidate]]:
    """The default config, the points, and the algorithms' portfolios in turn."""
    first = searches[0].algorithm
    default = ledger.default(first)
    given = []
    for point in points:
        values = {key: value for key, value in point.items() if key != "algorithm"}
        given.append(ledger.candidate(point.get("algorithm", first), values))
    turns = itertools.zip_longest(*(_draws(search, ledger, seed) for search in searches))
    return default, given, (candidate for turn in turns for candidate in turn if candidate)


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
    """Points, the algorithms' portfolios in turn, and then moves from the best of those.

    Every decision waits for the runs before it, so a resumed search comes to the same ones.
    """
    by_name = {search.algorithm: search for search in searches}
    default, given, drawn = _sources(searches, ledger, seed, points)
    batch = [*given, *itertools.islice(drawn, len(searches)), default]
    room = _room(ledger)
    if room < MOVES_FROM or not any(search.moves for search in searches):
        yield from itertools.chain(batch, drawn)
        return

    size = max(round(OPENING_SHARE * room), 2 * len(searches))
    batch += itertools.islice(drawn, size - len(searches))
    leader = None
    while batch:
        yield from batch
        yield None
        best = best_of(ledger, [leader, *batch])
        if best and best is not leader:
            diagnosis = Diagnosis(by_name[best.algorithm], ledger, best)
            leader = yield from diagnosis.candidates(per_round=round(room - size) - 1)
        if leader and _is_unbeaten_default(leader, ledger, room):
            ledger.notice = "No portfolio config or move beat the default. The rest goes to seeds."
            return
        batch = list(itertools.islice(drawn, size))


def _is_unbeaten_default(leader: Candidate, ledger: Ledger, room: float) -> bool:
    """Without a limit on steps, the user has asked for so many trials or so much time."""
    has_tried_enough = ledger.repeats_spent("search") >= room / 2
    return leader.name == DEFAULT and has_tried_enough and math.isfinite(ledger.budget.steps)


def _room(ledger: Ledger) -> float:
    """The full repeats that the search stage is planned to have."""
    total = ledger.budget.steps / ledger.budget.run_cost / len(ledger.tasks)
    return search_share(total) if math.isfinite(total) else _ROOM_IF_TIMED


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
