"""Local search from the best config: one move at a time, and then those that helped together."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from tune_rl.records.estimates import Estimate
from tune_rl.records.history import Sweep
from tune_rl.records.roles import Candidate, Values
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.strategy.moves import moved


def refinements(
    search: AlgorithmSearch, sweep: Sweep, estimates: Mapping[str, Estimate]
) -> Iterator[Candidate]:
    """From the best config: the moves that helped elsewhere, its own again, and the untried ones.

    `estimates` are best first.
    """
    known = {name: sweep.configs[name][0].candidate for name in estimates}
    leader = next(iter(known.values()))
    own = _moves_of(leader, search)
    helped: dict[str, str] = {}  # by axis, so that of two opposite moves only the better counts
    places = {name: place for place, name in enumerate(known)}
    for name, candidate in known.items():
        if candidate.algorithm == leader.algorithm and places[name] < places.get(
            candidate.moved_from or "", -1
        ):
            for move in _moves_of(candidate, search):
                helped.setdefault(next(iter(search.moves[move])), move)
    others = [move for move in helped.values() if move not in own]
    roles = (runs[0].role for runs in sweep.configs.values() if runs[0].role.stage == "search")
    tried = {role.move for role in roles if role.algorithm == leader.algorithm}
    untried = [[move] for move in search.moves if move not in tried]
    length = _episode_length(sweep, leader)
    for moves in (others, [*others, *own[:1]], *untried):
        values = leader.values
        for move in moves:
            values = _moved(search, values, move, length)
        # A move may lead nowhere, or to a config that cannot run as it is.
        if values != leader.values and search.count_ineffective_keys(
            values
        ) <= search.count_ineffective_keys(leader.values):
            yield Candidate("", leader.algorithm, values, leader.name, ", ".join(moves))


def single_moves(
    search: AlgorithmSearch, values: Values, episode_length: float
) -> Iterator[Candidate]:
    for move in search.moves:
        changed = _moved(search, values, move, episode_length)
        if changed != values and search.count_ineffective_keys(
            changed
        ) <= search.count_ineffective_keys(values):
            yield Candidate("", search.algorithm, changed, move=move)


def _moves_of(candidate: Candidate, search: AlgorithmSearch) -> list[str]:
    return [move for move in (candidate.move or "").split(", ") if move in search.moves]


def _moved(search: AlgorithmSearch, values: Values, move: str, episode_length: float) -> Values:
    ladder = search.moves[move]
    current = search.in_force(values, next(iter(ladder)))
    return moved(values, ladder, current, episode_length) or values


def _episode_length(sweep: Sweep, candidate: Candidate) -> float:
    """The longest mean episode length seen, since learning can shorten episodes."""
    runs = [run for run in sweep.configs[candidate.name] if run.role.stage == "search"]
    lengths = [[each.mean for each in run.measurements("episode_len_mean")] for run in runs]
    return fmean(map(max, lengths)) if lengths and all(lengths) else math.nan
