"""Improves a config as an expert would: one change at a time, and then those that helped."""

import math
from collections.abc import Generator, Iterable
from statistics import fmean

from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.moves import moved
from tune_rl.search.strategy.ranking import ranked
from tune_rl.search.strategy.runs import Candidate, Values

_MOST_PER_ROUND = 8


def best_of(ledger: Ledger, candidates: Iterable[Candidate | None]) -> Candidate | None:
    """Of those that have finished the search stage. The earlier one wins a tie."""
    finished = {each.name: each for each in candidates if each and ledger.has_finished(each)}
    return next(iter(ranked(ledger, list(finished.values()))), None)


class Diagnosis:
    def __init__(self, search: AlgorithmSearch, ledger: Ledger, start: Candidate) -> None:
        self._search, self._ledger, self._leader = search, ledger, start

    def candidates(self, per_round: int) -> Generator[Candidate | None, None, Candidate]:
        """Yields None where it waits for results. Returns the best config, once no move helps."""
        untried = list(self._search.moves)
        while untried:
            base, probes = self._leader, dict[str, Candidate]()
            while untried and len(probes) < min(per_round, _MOST_PER_ROUND):
                move = untried.pop(0)
                if probe := self._candidate(base, [move]):
                    probes[move] = probe
            yield from probes.values()
            yield None
            helped = self._helped(base, probes)
            if not helped:
                continue
            # Each of those that helped, and also the best of them once more.
            further = [self._candidate(base, moves) for moves in (helped, [*helped, helped[0]])]
            yield from filter(None, further)
            yield None
            self._leader = best_of(self._ledger, [probes[helped[0]], *further]) or base
            untried += helped
        return self._leader

    def _helped(self, base: Candidate, probes: dict[str, Candidate]) -> list[str]:
        """The moves that beat the base, best first. Of two on one axis, only the better counts."""
        ledger, moves = self._ledger, self._search.moves
        by_name = {probe.name: move for move, probe in probes.items() if ledger.has_finished(probe)}
        order = ranked(ledger, [base, *(probes[move] for move in by_name.values())])
        by_axis: dict[str, str] = {}
        for probe in order[: order.index(base)]:
            move = by_name[probe.name]
            axis = next(iter(moves[move]))  # its ladder's first key
            by_axis.setdefault(axis, move)
        return list(by_axis.values())

    def _candidate(self, base: Candidate, moves: list[str]) -> Candidate | None:
        """None if the moves lead nowhere, or to a config that cannot run as it is."""
        values: Values = base.values
        for move in moves:
            values = self._moved(values, move, base) or values
        search = self._search
        if values is base.values or search.complaints(values) > search.complaints(base.values):
            return None
        label = ", ".join(dict.fromkeys(moves))
        candidate = self._ledger.candidate(base.algorithm, values, base.name, label)
        return None if candidate.name == base.name else candidate

    def _moved(self, values: Values, move: str, base: Candidate) -> Values | None:
        ladder = self._search.moves[move]
        current = self._search.in_force(values, next(iter(ladder)))
        return moved(values, ladder, current, self._episode_length(base))

    def _episode_length(self, candidate: Candidate) -> float:
        """At their longest, since learning can make episodes shorter."""
        [runs] = self._ledger.ended(candidate, "search")
        lengths = [[r.episode_length for r in run.curve if r.episode_length > 0] for run in runs]
        return fmean(map(max, lengths)) if all(lengths) else math.nan
