"""The strategy of `searcher: auto`: try candidates, race the leaders, check the pick.

The search runs every candidate on one seed, and prunes. Each round of the race runs the leaders on
another, so that they are compared on equal seeds and starts. The check's seeds choose nothing.
The constants were chosen in replay (benchmarks/landscapes/replay.py).
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator

from tune_rl.records.roles import BUDGETED, CHOOSING, DEFAULT
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.budget import Reserve
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.search.strategy.ranking import by_constraints, ranked
from tune_rl.search.strategy.runs import Candidate, Run

DEFAULT_BUDGET = 32
RUNGS = (0.2, 0.5)  # as shares of a run
KEPT_SHARE = 0.25
FEWEST_RIVALS = 2
MOST_IN_VAIN = 8  # runs that fail, or candidates that are passed over, in a row
CHECK_SHARE = 0.25
MOST_CHECKS = 20
TRIAL_CHECKS = 3  # seeds on which a pick must keep the constraints, before it gets the rest
COST_MARGIN = 0.03  # for the pick's runs, whose evaluation may take longer than any before
RACE_SHARE = 0.35  # of the repeats that the check leaves
RACE_FROM = 13  # with fewer repeats than this, more candidates pay better than more seeds
RACE_ROUNDS = range(1, 21)

# Given the results so far, it yields candidates, and None while it waits for the runs under way.
Source = Callable[[Ledger], Iterator[Candidate | None]]


# Whose turn it is in the check, the pick's or the default's. Six runs give an interval of 95%, and
# against two they can show a lead. Seven against three can also where one run is out of order.
CHECK_TURNS = "pdpdpppp" + "dp" * 10


def check_sizes(total: float) -> tuple[int, int]:
    """The pick's and the default's repeats in the check, in a search of `total` repeats."""
    if total < 4:
        return 0, 0
    if total < 8:
        return 2, 0
    if total < 18:
        fewest = 5
    elif total < 24:
        fewest = 8
    else:
        fewest = 10
    size = max(round(min(CHECK_SHARE * total, MOST_CHECKS)), fewest)
    return CHECK_TURNS[:size].count("p"), CHECK_TURNS[:size].count("d")


def search_share(total: float) -> float:
    """The repeats that are left for trying candidates, in a search of `total` repeats."""
    before_check = total - sum(check_sizes(total))
    return before_check * (1 - RACE_SHARE) if before_check >= RACE_FROM else before_check


class Auto(Strategy):
    """A candidate that is called `DEFAULT` is the check's rival.

    No candidate is pruned within its `grace`, in steps.
    """

    def __init__(
        self,
        ledger: Ledger,
        source: Source,
        race: bool = True,
        check: bool = True,
        grace: Callable[[Candidate], float] = lambda candidate: 0,
    ) -> None:
        super().__init__(ledger)
        self._source, self._races, self._checks, self._grace = source, race, check, grace
        rungs = (round(share * ledger.steps) for share in RUNGS)
        self._pruner = Pruner(rungs, KEPT_SHARE, FEWEST_RIVALS)
        self._places: dict[str, int] = {}  # in the order of promise
        self._unmoved = itertools.count()
        self._leaders: list[Candidate] = []  # the search stage's best three
        self._tries: Counter[str] = Counter()  # ended runs of the search stage, by algorithm
        self._failures_in_a_row = 0

    def _plan(self) -> Iterator[Run | None]:
        yield from self._search()
        yield from self._race()
        if not (self._checks and (order := self.ranking())):
            return
        pick = order[0]
        if self.ledger.constraints:
            pick = yield from self._first_to_keep(order)
        yield from self._check(pick)

    def _search(self) -> Iterator[Run | None]:
        ledger, passed_over = self.ledger, 0
        for candidate in self._source(ledger):
            if candidate is None:
                yield from self._wait()
                continue
            if ledger.runs and not ledger.repeats(candidate, "search"):
                while ledger.is_running(CHOOSING) and self._search_left(candidate) < 1:
                    yield self._filler()  # a run that is pruned leaves room for another
                # Runs that fail at once cost nothing, so no budget would end such a search.
                if max(self._failures_in_a_row, passed_over) >= MOST_IN_VAIN:
                    break
                if self._search_left(candidate) < 1 or self._has_lost(candidate.algorithm):
                    passed_over += 1  # another algorithm's may do, or be quick enough
                    continue
            passed_over = 0
            yield from ledger.missing(candidate, "search", 0)
        yield from self._wait()

    def _race(self) -> Iterator[Run | None]:
        field = self._ranked(self._finishers(), seeds=1)
        for number in RACE_ROUNDS:
            field = field[: self._field_size(field, number)]
            if len(field) < 2:
                return
            for candidate in field:
                yield from self.ledger.missing(candidate, "race", number)
            yield from self._wait()
            field = self._ranked(self._ended_round(field, number), seeds=number + 1)

    def _first_to_keep(self, order: list[Candidate]) -> Generator[Run | None, None, Candidate]:
        """Begins the check with one after another, until one keeps the constraints there too."""
        ledger = self.ledger
        for candidate in order:
            if ledger.excess(ledger.ended(candidate, *CHOOSING)):
                continue
            numbers = list(
                itertools.islice(ledger.repeat_numbers(candidate, "check"), TRIAL_CHECKS)
            )
            if not ledger.repeats(candidate, "check") and ledger.repeats_left(candidate) < 2:
                break
            for number in numbers:
                yield from self._check_runs(candidate, number)
            while ledger.is_running(["check"]):
                yield None
            if not ledger.excess(ledger.ended(candidate, "check")):
                return candidate
        return by_constraints(ledger, order)[0]

    def _check(self, pick: Candidate) -> Iterator[Run]:
        """It also spends what the search and the race have left."""
        ledger = self.ledger
        default = ledger.candidates.get(DEFAULT)
        rival = default if default and self._check_sizes()[1] else pick
        numbers = {each.name: ledger.repeat_numbers(each, "check") for each in (pick, rival)}
        for turn in CHECK_TURNS:
            candidate = pick if turn == "p" else rival
            yield from self._check_runs(candidate, next(numbers[candidate.name]))

    def _check_runs(self, candidate: Candidate, number: int) -> list[Run]:
        """Those that the repeat lacks, if it has begun or the budget pays for it."""
        ledger = self.ledger
        is_due = number in ledger.repeats(candidate, "check") or ledger.repeats_left(candidate) >= 1
        return ledger.missing(candidate, "check", number) if is_due else []

    def _wait(self) -> Iterator[Run | None]:
        while self.ledger.is_running(CHOOSING):
            yield self._filler()

    def _filler(self) -> Run | None:
        """A run of the default for the check, which waits for no decision."""
        ledger, default = self.ledger, self.ledger.candidates.get(DEFAULT)
        if not default or ledger.repeats_left(default) < 2:
            return None
        numbers = itertools.islice(ledger.repeat_numbers(default, "check"), self._check_sizes()[1])
        return next((run for n in numbers for run in ledger.missing(default, "check", n)), None)

    def _check_sizes(self) -> tuple[int, int]:
        if not self._checks:
            return 0, 0
        return check_sizes(self.ledger.repeats_spent(*BUDGETED) + self.ledger.repeats_left())

    def _check_reserve(self, pick: Candidate | None) -> Reserve:
        of_pick, of_default = self._check_sizes()
        default = self.ledger.candidates.get(DEFAULT)
        begun = len(self.ledger.repeats(default, "check")) if default else 0
        return [(pick, of_pick * (1 + COST_MARGIN)), (default, max(of_default - begun, 0))]

    def _search_left(self, candidate: Candidate) -> float:
        """Repeats of the candidate that fit, with room to check it should it win."""
        ledger, leader = self.ledger, next(iter(self._leaders), None)
        reserve = self._check_reserve(ledger.budget.slower(candidate, leader))
        before_check = ledger.repeats_left(None, reserve) + ledger.repeats_spent(*CHOOSING)
        if self._races and RACE_FROM <= before_check < math.inf:
            to_race = max(RACE_SHARE * before_check - ledger.repeats_spent("race"), 0)
            reserve = [*reserve, (leader, to_race)]
        return ledger.repeats_left(candidate, reserve)

    def _field_size(self, field: list[Candidate], number: int) -> int:
        """A round takes half of what is left for the race, or more if it has begun with more."""
        if not (field and self._races):
            return 0
        ledger = self.ledger
        begun = [n for n, each in enumerate(field, 1) if number in ledger.repeats(each, "race")]
        reserve = self._check_reserve(field[0])
        left = ledger.repeats_left(field[0], reserve) + len(begun)
        size = int(min(max(left / 2, 2), len(field))) if left >= 2 else 0

        def fits(runners: list[Candidate]) -> bool:
            return ledger.repeats_left(None, [*reserve, *((each, 1) for each in runners)]) >= 0

        if ledger.budget.is_timed:  # some of the field may be far slower than its leader
            while size and not fits(field[:size]):
                size -= 1
        return max([size, *begun])

    def _prunes(self, run: Run) -> bool:
        if run.progress < 1 and run.stage in BUDGETED and self.ledger.budget.is_exhausted:
            return True
        # With several tasks, pruning on one would let that one decide.
        if run.stage != "search" or len(self.ledger.tasks) > 1:
            return False
        # Algorithms start at different speeds, so each is compared with its own runs.
        group, counts = run.candidate.algorithm, not self.ledger.excess([[run]])
        behind = self._pruner.is_behind(run.id, run.steps_done, run.score, group, counts)
        return behind and self._grace(run.candidate) < run.steps_done < run.steps

    def adopt(self, run: Run) -> None:
        super().adopt(run)
        candidate = run.candidate
        if candidate.name not in self._places:
            base = self._places.get(candidate.moved_from or "")  # a move comes right after its base
            self._places[candidate.name] = next(self._unmoved) if base is None else base + 1

    def end(self, run: Run, status: str) -> None:
        super().end(run, status)
        self._failures_in_a_row = self._failures_in_a_row + 1 if status == "failed" else 0
        if run.stage == "search":
            self._tries[run.candidate.algorithm] += 1
            if self.ledger.has_finished(run.candidate):
                self._leaders = self._ranked([*self._leaders, run.candidate], seeds=1)[:3]

    def _has_lost(self, algorithm: str) -> bool:
        """It has had three tries, and none of them is among the best three."""
        if self._tries[algorithm] < 3 * len(self.ledger.tasks) or not self._leaders:
            return False
        return algorithm not in [candidate.algorithm for candidate in self._leaders]

    def _finishers(self) -> list[Candidate]:
        return list(filter(self.ledger.has_finished, self.ledger.candidates.values()))

    def _ended_round(self, field: list[Candidate], number: int) -> list[Candidate]:
        ended = self.ledger.ended
        return [
            each for each in field if number in [runs[0].repeat for runs in ended(each, "race")]
        ]

    def _ranked(self, field: list[Candidate], seeds: int) -> list[Candidate]:
        return ranked(self.ledger, field, seeds, self._places)

    def ranking(self) -> list[Candidate]:
        """The candidates that have finished, best first: by how far they got in the race."""
        order = field = self._ranked(self._finishers(), seeds=1)
        for number in RACE_ROUNDS:
            ended = self._ended_round(field, number)
            if len(ended) < 2 or field[0] not in ended:
                break
            field = self._ranked(ended, seeds=number + 1)
            names = {candidate.name for candidate in field}
            order = [*field, *(each for each in order if each.name not in names)]
        return order
