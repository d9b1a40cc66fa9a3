"""The strategy of `confirm`: more seeds for the recommendation, its rivals and the default."""

from collections.abc import Sequence

from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, Candidate, Moment
from tune_rl.records.scores import Scores
from tune_rl.search.strategy.base import Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.evidence import evidence_for_pick


class Confirmation(Strategy):
    """Gives each config of the `field` that many seeds. The first of them is the pick so far.

    If they overturn it, they have helped to choose the new pick. That one and the default then get
    as many again, or `to_judge` if that is more, so that the verdict rests on seeds that chose
    nothing.
    """

    def __init__(
        self,
        sweep: Sweep,
        setup: Setup,
        field: Sequence[str | Candidate],
        default: Candidate,
        seeds: int,
        to_judge: int = 0,
    ) -> None:
        super().__init__(sweep, setup, Budget())
        self.candidates.add(default)
        self._field = [c if isinstance(c, str) else self.candidates.add(c, "x").name for c in field]
        self._seeds, self._to_judge = seeds, max(seeds, to_judge)

    def _plan(self) -> Runs:
        return self.runs()

    def runs(self) -> Runs:
        """For a strategy that ends with a confirmation."""
        totals = dict.fromkeys(self._field, self._seeds)
        yield from self._add_missing_seeds("confirm", totals, pick=self._field[0])
        yield from self._wait("confirm")
        if not (evidence := evidence_for_pick(Scores(self.sweep), Moment.of(self.look, "recheck"))):
            return
        totals = {}
        for name in (evidence.pick, DEFAULT):
            lacking = max(self._to_judge - len(evidence.unbiased(name)), 0)
            totals[name] = len(self.sweep.repeats(name, "recheck")) + lacking
        yield from self._add_missing_seeds("recheck", totals, pick=evidence.pick)
