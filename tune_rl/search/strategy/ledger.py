"""Every run of a sweep and its results, indexed so that no question takes longer as they grow."""

import bisect
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tune_rl.config.dicts import to_json
from tune_rl.records.constraints import Constraint, Measures, excess
from tune_rl.records.roles import BUDGETED, DEFAULT, Stage
from tune_rl.search.strategy.budget import Budget, Reserve
from tune_rl.search.strategy.runs import Candidate, Report, Run, Values
from tune_rl.stats import score_unit

Repeat = list[Run]  # a candidate's runs on one seed, in the order of the tasks

# A repeat's number gives its seed, so the stages keep apart. The race has those below.
FIRST_REPEAT = {"check": 100, "confirm": 1000, "recheck": 5000, "explain": 50_000}
_SEEDS_A_SWEEP = 100_000


class Ledger:
    """`seed` is that of the search stage. A run takes `seeds_a_run` seeds in a row."""

    def __init__(
        self,
        steps: int,
        budget: Budget,
        tasks: int = 1,
        seed: int = 0,
        seeds_a_run: int = 1,
        constraints: Sequence[Constraint] = (),
    ) -> None:
        self.steps, self.budget, self.tasks = steps, budget, range(tasks)
        self._seed, self._seeds_a_run = seed, seeds_a_run
        self.constraints = constraints
        self.look = 1  # the test of the recommendation that new runs are for
        self.notice = ""  # what the search has to say before its end
        self.runs: dict[str, Run] = {}
        self.live: dict[str, Run] = {}
        self.candidates: dict[str, Candidate] = {}  # in the order in which they were first met
        self.worst = [math.inf] * tasks  # of all scores, also those on a run's way
        self._by_values: dict[str, Candidate] = {}
        self._repeats: defaultdict[tuple[str, Stage], dict[int, Repeat]] = defaultdict(dict)
        self._ended_progress: defaultdict[Stage, float] = defaultdict(float)
        self._search_scores: list[list[float]] = [[] for _ in self.tasks]  # in ascending order
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def add(self, run: Run) -> None:
        self.runs[run.id] = self.live[run.id] = run
        self._register(run.candidate)
        repeat = self._repeats[run.candidate.name, run.stage].setdefault(run.repeat, [])
        bisect.insort(repeat, run, key=lambda each: each.task)

    def record(self, run: Run, report: Report) -> None:
        while run.curve and run.steps_done >= report.steps:  # it went back to a checkpoint
            run.curve.pop()
        before = run.progress
        run.curve.append(report)
        self.charge(run, report.cost, report.seconds, run.progress - before)
        if math.isfinite(report.score) and run.stage != "explain":
            self.worst[run.task] = min(self.worst[run.task], report.score)

    def charge(self, run: Run, cost: int, seconds: float = 0.0, progress: float = 0.0) -> None:
        run.cost += cost
        run.seconds += seconds
        if run.stage in BUDGETED:
            self.budget.charge(run, cost, seconds, progress)

    def end(self, run: Run, status: str) -> None:
        run.status = status
        del self.live[run.id]
        self._ended_progress[run.stage] += run.progress
        if run.stage in BUDGETED:
            self.budget.note_end(run)
        if run.stage == "search" and run.has_score:
            bisect.insort(self._search_scores[run.task], run.score)

    def candidate(
        self,
        algorithm: str,
        values: Values,
        moved_from: str | None = None,
        move: str | None = None,
        prefix: str = "t",
    ) -> Candidate:
        """The candidate with these values, which gets the next free name if it is new."""
        if known := self._by_values.get(_key(algorithm, values)):
            return known
        names = (f"{prefix}{number:03d}" for number in self._numbers[prefix])
        name = next(name for name in names if name not in self.candidates)
        return self._register(Candidate(name, algorithm, values, moved_from, move))

    def default(self, algorithm: str) -> Candidate:
        return self._register(Candidate(DEFAULT, algorithm, {}))

    def _register(self, candidate: Candidate) -> Candidate:
        self._by_values.setdefault(_key(candidate.algorithm, candidate.values), candidate)
        return self.candidates.setdefault(candidate.name, candidate)

    def repeats(self, candidate: Candidate, stage: Stage) -> dict[int, Repeat]:
        """Those that have begun, by their numbers."""
        return self._repeats[candidate.name, stage]

    def ended(self, candidate: Candidate, *stages: Stage) -> list[Repeat]:
        """The repeats in which the candidate has finished or failed every task."""
        return [
            runs
            for stage in stages
            for _, runs in sorted(self.repeats(candidate, stage).items())
            if sum(run.status in ("finished", "failed") for run in runs) == len(self.tasks)
        ]

    def has_finished(self, candidate: Candidate) -> bool:
        """Whether the search stage got a score from it on every task."""
        return any(all(run.has_score for run in runs) for runs in self.ended(candidate, "search"))

    def value(self, run: Run) -> float:
        """Its score. To leave out a failure would flatter its config, so that is the worst."""
        return run.score if run.has_score else self.worst[run.task]

    def excess(self, repeats: Iterable[Repeat]) -> float:
        """How far their latest means are beyond the constraints; 0 if they keep them."""
        return excess(self.constraints, measures(repeats)) if self.constraints else 0.0

    def unit(self, task: int) -> float:
        """How much configs differ on the task."""
        return score_unit(self._search_scores[task])

    def missing(self, candidate: Candidate, stage: Stage, repeat: int) -> list[Run]:
        """The runs of that repeat which have not begun."""
        begun = self.repeats(candidate, stage).get(repeat, [])
        seed = begun[0].seed if begun else self._seed_of(repeat)
        return [
            Run(
                _run_id(candidate, task, seed if repeat else None),
                candidate,
                self.steps,
                stage,
                seed,
                repeat,
                task,
                self.look,
            )
            for task in self.tasks
            if task not in [run.task for run in begun]
        ]

    def repeat_numbers(self, candidate: Candidate, stage: Stage) -> Iterator[int]:
        """Those that the candidate has begun in the stage, and then new ones without end.

        The default config gets other seeds than the rest, so that a test finds them independent.
        """
        begun = sorted(self.repeats(candidate, stage))
        yield from begun
        first = FIRST_REPEAT[stage] + (1 if candidate.name == DEFAULT else 0)
        known = set(begun)
        yield from (number for number in itertools.count(first, 2) if number not in known)

    def _seed_of(self, repeat: int) -> int:
        """Sweeps whose own seeds are near each other share none."""
        if not repeat:
            return self._seed
        return ((self._seed + 1) * _SEEDS_A_SWEEP + repeat * self._seeds_a_run) % 2**31

    def is_running(self, stages: Iterable[Stage]) -> bool:
        return any(run.stage in stages for run in self.live.values())

    def repeats_spent(self, *stages: Stage) -> float:
        """In full repeats. A run under way counts whole."""
        live = sum(run.stage in stages for run in self.live.values())
        return (live + sum(self._ended_progress[stage] for stage in stages)) / len(self.tasks)

    def repeats_left(self, like: Candidate | None = None, reserve: Reserve = ()) -> float:
        """How many repeats of that candidate the budget still pays for, less those reserved."""
        live = [run for run in self.live.values() if run.stage in BUDGETED]
        runs = [(candidate, repeats * len(self.tasks)) for candidate, repeats in reserve]
        return self.budget.runs_left(live, like, runs) / len(self.tasks)


def measures(repeats: Iterable[Repeat]) -> list[Measures]:
    """Of the runs that have not failed."""
    runs = (run for repeat in repeats for run in repeat)
    return [run.curve[-1].limited for run in runs if run.curve and run.status != "failed"]


def _key(algorithm: str, values: Values) -> str:
    return json.dumps([algorithm, to_json(values)], sort_keys=True)


def _run_id(candidate: Candidate, task: int, seed: int | None) -> str:
    """For people to read, as in t003-task1-seed100002."""
    parts = [candidate.name]
    if task:
        parts.append(f"task{task}")
    if seed is not None:
        parts.append(f"seed{seed}")
    return "-".join(parts)
