"""A strategy is asked for runs and is told their results.

It keeps nothing that the runs and their results do not give back, so a resume only has to tell it
those again.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.runs import Report, Run


class Strategy(ABC):
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._planned = self._plan()

    @abstractmethod
    def _plan(self) -> Iterator[Run | None]:
        """Every run that is missing, with None wherever a decision waits for runs under way."""

    def _prunes(self, run: Run) -> bool:
        return False

    def ask(self) -> Run | None:
        """The next run. None if there is none until a run ends; with none under way, for good."""
        if run := next(self._planned, None):
            self.adopt(run)
        return run

    def follow(self, plan: Iterator[Run | None]) -> None:
        """Asks for the runs of a later stage from now on, and for none of its own."""
        self._planned = plan

    def adopt(self, run: Run) -> None:
        """Takes on a run, such as one that was asked for before a resume."""
        self.ledger.add(run)

    def tell(self, run: Run, report: Report) -> bool:
        """Takes one iteration's result, and returns whether the run should go on."""
        self.ledger.record(run, report)
        return not self._prunes(run)

    def end(self, run: Run, status: str) -> None:
        self.ledger.end(run, status)
