"""The strategy of `confirm`: more seeds for the recommendation, its rivals and the default."""

import itertools
from collections.abc import Iterator, Sequence

from tune_rl.records.roles import DEFAULT, Stage
from tune_rl.search.strategy.evidence import weigh_evidence
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Candidate, Run


def confirmation_runs(
    ledger: Ledger, leader: Candidate, field: Sequence[Candidate], seeds: int, to_judge: int = 0
) -> Iterator[Run | None]:
    """Gives each of the `field` that many seeds. `leader` is the search's own pick.

    If they overturn the pick, they have helped to choose the new one. That one and the default
    then get as many again, or `to_judge` if that is more, so that the verdict still rests on seeds
    that chose nothing.
    """
    yield from _in_turn(ledger, "confirm", [(candidate, seeds) for candidate in field])
    while ledger.is_running(["confirm"]):
        yield None
    evidence = weigh_evidence(ledger, leader)
    wanted = []
    for name in dict.fromkeys([evidence.pick.name, DEFAULT]):
        candidate = ledger.candidates[name]
        lacking = max(max(seeds, to_judge) - len(evidence.unbiased(candidate)), 0)
        wanted.append((candidate, len(ledger.ended(candidate, "recheck")) + lacking))
    yield from _in_turn(ledger, "recheck", wanted)


def _in_turn(ledger: Ledger, stage: Stage, wanted: list[tuple[Candidate, int]]) -> Iterator[Run]:
    """What each candidate lacks of so many repeats in the stage, a seed at a time."""
    queues = [
        [(candidate, n) for n in itertools.islice(ledger.repeat_numbers(candidate, stage), count)]
        for candidate, count in wanted
    ]
    for turn in itertools.zip_longest(*queues):
        for candidate, number in filter(None, turn):
            yield from ledger.missing(candidate, stage, number)
