"""The strategy of `searcher: auto`: try candidates in order, race the leaders, check the pick.

The search runs every candidate on seed 0, and prunes. Round r of the race runs the leaders on
seed r, so that they are compared on equal seeds and starts. The check's seeds choose nothing.
A repeat is a candidate's runs on one seed, one for each task. The constants were chosen in
replay (benchmarks/landscapes/replay.py).
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from tune_rl.search.rungs import Rungs
from tune_rl.search.strategy import Budget, Candidate, Run, Strategy, Values

DEFAULT = "default"
DEFAULT_BUDGET = 32
RACE_SEEDS, CHECK_SEEDS = range(1, 21), range(500, 520)

RUNGS = (0.2, 0.5)  # as shares of a run
KEPT_SHARE = 0.25
FEWEST_RIVALS = 2
MOST_FAILURES = 8  # in a row
CHECK_SHARE = 0.25
RACE_SHARE = 0.35  # of the repeats that the check leaves
RACE_FROM = 13  # with fewer repeats than this, more candidates pay better than more seeds
# Merit is measured from the best score, in units of how far the median finisher lies behind it.
WORST_MERIT = -2.0
CURVE_WEIGHT = 0.4  # of the scores on the way, beside the last
ORDER_WEIGHT = 0.1  # of the logarithm of a candidate's place in the order


class Auto(Strategy):
    """`candidates` are in order of promise. One that is called `DEFAULT` is the check's rival.

    None is pruned within its `grace`, in steps.
    """

    def __init__(
        self,
        candidates: Iterator[Candidate],
        steps: int,
        budget: Budget,
        tasks: int = 1,
        race: bool = True,
        check: bool = True,
        grace: Callable[[Candidate], float] = lambda candidate: 0,
    ) -> None:
        super().__init__(steps, budget)
        self._source, self.tasks = candidates, range(tasks)
        self._races, self._checks, self._grace = race, check, grace
        self.candidates: dict[str, Candidate] = {}  # those drawn so far
        self._rungs: defaultdict[str, Rungs] = defaultdict(
            lambda: Rungs((round(share * steps) for share in RUNGS), KEPT_SHARE)
        )
        self._stages = self._plan()

    def adopt(self, run_id: str, config: Values) -> Run:
        candidate = self._named(run_id.partition("-")[0])
        assert candidate
        found = {key: int(n) for key, n in re.findall(r"-(task|seed)(\d+)", run_id)}
        self.runs[run_id] = Run(candidate, self.steps, found.get("task", 0), found.get("seed", 0))
        return self.runs[run_id]

    def _in_order(self) -> Iterator[Candidate]:
        for index in itertools.count():
            if index == len(self.candidates):
                if not (drawn := next(self._source, None)):
                    return
                self.candidates[drawn.name] = drawn
            yield list(self.candidates.values())[index]

    def _named(self, name: str) -> Candidate | None:
        return next((each for each in self._in_order() if each.name == name), None)

    def _choose(self) -> Run | None:
        return next(self._stages, None)

    def _plan(self) -> Iterator[Run | None]:
        """Every run that is missing, with None wherever a decision waits for runs under way."""
        yield from self._search()
        field = self._ranked(self._finishers(), seeds=1)
        for seed in RACE_SEEDS:
            if (size := self._field_size(field, seed)) < 2:
                break
            for candidate in field[:size]:
                yield from self._missing(candidate, seed)
            yield from self._wait()
            field = self._ranked(field[:size], seeds=seed + 1)
        if field and self._checks:
            yield from self._check(field[0])

    def _search(self) -> Iterator[Run | None]:
        for candidate in self._in_order():
            if not self.repeat(candidate, 0):
                while self._deciding() and self._search_left() < 1:
                    yield self._filler()  # a run that is pruned leaves room for another
                if self.runs and (self._search_left() < 1 or self._keeps_failing()):
                    break
                if self._algorithm_has_lost(candidate.algorithm):
                    continue
            yield from self._missing(candidate, 0)
        yield from self._wait()

    def _check(self, pick: Candidate) -> Iterator[Run]:
        default, of_default = self._named(DEFAULT), self._default_checks()
        for count, seed in enumerate(CHECK_SEEDS):
            for candidate in (pick, default) if default and count < of_default else (pick,):
                if self.repeat(candidate, seed) or self._left(candidate) >= 1:
                    yield from self._missing(candidate, seed)

    def _wait(self) -> Iterator[Run | None]:
        while self._deciding():
            yield self._filler()

    def _deciding(self) -> bool:
        return any(r.status == "running" and r.seed not in CHECK_SEEDS for r in self.runs.values())

    def _filler(self) -> Run | None:
        """A run of the default for the check, which waits for no decision."""
        seeds = CHECK_SEEDS[: self._default_checks()]
        if not seeds or not (default := self._named(DEFAULT)) or self._left(default) < 2:
            return None
        return next((run for seed in seeds for run in self._missing(default, seed)), None)

    def _missing(self, candidate: Candidate, seed: int) -> Iterator[Run]:
        runs = (Run(candidate, self.steps, task, seed) for task in self.tasks)
        return (run for run in runs if run.id not in self.runs)

    def _left(self, like: Candidate | None = None) -> float:
        return self.budget.runs_left(self.runs, like) / len(self.tasks)

    def _spent(self, seeds: range) -> float:
        runs = [run for run in self.runs.values() if run.seed in seeds]
        return sum(1 if r.status == "running" else r.progress for r in runs) / len(self.tasks)

    def _check_size(self) -> int:
        """Repeats of the pick and the default together. A verdict takes 5, an interval 2."""
        total = self._spent(range(CHECK_SEEDS.stop)) + self._left()
        if not self._checks or total < 4:
            return 0
        return 2 if total < 8 else max(round(min(CHECK_SHARE * total, len(CHECK_SEEDS))), 5)

    def _default_checks(self) -> int:
        return max(self._check_size() - 1, 0) // 2

    def _left_before_check(self, like: Candidate | None) -> float:
        early = [
            r for r in self.runs.values() if r.seed in CHECK_SEEDS and r.candidate.name == DEFAULT
        ]
        done = min(len(early) / len(self.tasks), self._default_checks())
        return self._left(like) - self._check_size() + done

    def _search_left(self) -> float:
        leaders = self._ranked(self._finishers(), seeds=1) if self.budget.is_timed else []
        left = self._left_before_check(leaders[0] if leaders else None)
        total = left + self._spent(range(RACE_SEEDS.stop))
        if not self._races or total < RACE_FROM or math.isinf(left):
            return left
        return left - max(RACE_SHARE * total - self._spent(RACE_SEEDS), 0)

    def _field_size(self, field: list[Candidate], seed: int) -> int:
        """A round takes half of what is left for the race, or more if it has begun with more."""
        started = [index + 1 for index, each in enumerate(field) if self.repeat(each, seed)]
        left = self._left_before_check(field[0]) + len(started) if field and self._races else 0
        return int(min(max([0 if left < 2 else max(left / 2, 2), *started]), len(field)))

    def _prunes(self, run: Run) -> bool:
        # With several tasks, pruning on one would let that one decide.
        if run.seed or len(self.tasks) > 1:
            return False
        rungs = self._rungs[run.candidate.algorithm]  # algorithms start at different speeds
        entered = rungs.enter(run.id, *run.curve[-1])
        behind = any(rungs.is_behind(run.id, rung, FEWEST_RIVALS) for rung in entered)
        return behind and self._grace(run.candidate) < run.curve[-1][0] < run.steps

    def _keeps_failing(self) -> bool:
        """Runs that fail at once cost nothing, so no budget would end such a search."""
        ended = [run.status for run in self.runs.values() if run.status != "running"]
        return ended[-MOST_FAILURES:] == ["failed"] * MOST_FAILURES

    def _algorithm_has_lost(self, algorithm: str) -> bool:
        """It has had three tries, and none of them is among the best three."""
        tried = [run for run in self.runs.values() if run.status != "running" and not run.seed]
        own = sum(run.candidate.algorithm == algorithm for run in tried)
        if own == len(tried) or own < 3 * len(self.tasks):
            return False
        best = self._ranked(self._finishers(), seeds=1)[:3]
        return bool(best) and algorithm not in [candidate.algorithm for candidate in best]

    def repeat(self, candidate: Candidate, seed: int) -> list[Run]:
        ids = (Run(candidate, 0, task, seed).id for task in self.tasks)
        return [self.runs[run_id] for run_id in ids if run_id in self.runs]

    def ended_repeats(self, candidate: Candidate, seeds: range) -> list[list[Run]]:
        """Those of the seeds on which the candidate has finished or failed every task."""
        own = [run for run in self.runs.values() if run.candidate is candidate and not run.task]
        repeats = (self.repeat(candidate, s) for s in sorted(r.seed for r in own) if s in seeds)
        ended = ([run for run in runs if run.status in ("finished", "failed")] for runs in repeats)
        return [runs for runs in ended if len(runs) == len(self.tasks)]

    def _finishers(self) -> list[Candidate]:
        return [
            candidate
            for candidate in self.candidates.values()
            if sum(run.has_score for run in self.repeat(candidate, 0)) == len(self.tasks)
        ]

    def scales(self) -> list[float]:
        """For each task, the unit of merit."""
        repeats = [self.repeat(candidate, 0) for candidate in self._finishers()]
        by_task = np.array([[run.score for run in runs] for runs in repeats]).T
        return [s.max() - np.median(s) or np.ptp(s) or abs(s[0]) or 1 for s in by_task]

    def _ranked(self, field: list[Candidate], seeds: int) -> list[Candidate]:
        """Best first, by their first `seeds` seeds and by their place in the order."""
        scales = self.scales()
        totals = {
            name: -ORDER_WEIGHT * math.log1p(place) for place, name in enumerate(self.candidates)
        }
        for seed, task in itertools.product(range(seeds if field else 0), self.tasks):
            runs = [self.repeat(candidate, seed)[task] for candidate in field]
            best = max((run.score for run in runs if run.has_score), default=0)
            for run in runs:
                scores = [s for _, s in run.curve if not math.isnan(s)] * run.has_score or [-np.inf]
                merits = np.maximum((np.array(scores) - best) / scales[task], WORST_MERIT)
                merit = merits[-1] + CURVE_WEIGHT * merits.mean()
                totals[run.candidate.name] += merit / len(self.tasks)
        return sorted(field, key=lambda candidate: -totals[candidate.name])

    def pick(self) -> Candidate | None:
        """The winner of the last round that has ended."""
        field = self._ranked(self._finishers(), seeds=1)
        for seed in RACE_SEEDS:
            ended = [each for each in field if self.ended_repeats(each, range(seed, seed + 1))]
            if len(ended) < 2 or field[0] not in ended:
                break
            field = self._ranked(ended, seeds=seed + 1)
        return field[0] if field else None
