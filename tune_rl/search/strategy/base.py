"""A strategy is asked for runs, and decides after each result whether a run goes on.

All that it knows is in its `Sweep`. So to resume one, build it on the sweep that the journal gives.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from tune_rl.records.history import Status, Sweep, Trial
from tune_rl.records.roles import DEFAULT, Candidate, Moment, Role, Stage
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.names import Candidates

Decision = Literal["continue", "pause", "prune"]
Runs = Iterator[Trial | None]  # None wherever the next one depends on runs under way

# A repeat's number gives its seed, so the stages keep apart. The race has those below.
FIRST_REPEAT = {"check": 100, "confirm": 1000, "recheck": 5000, "explain": 50_000}
_SEEDS_PER_SWEEP = 100_000


class Setup(NamedTuple):
    """What the runs of a sweep have in common."""

    steps: int
    tasks: int = 1
    seed: int = 0  # of the search stage
    seeds_per_run: int = 1  # in a row

    def seed_of(self, repeat: int) -> int:
        """Sweeps whose own seeds are near each other share none."""
        if not repeat:
            return self.seed
        return ((self.seed + 1) * _SEEDS_PER_SWEEP + repeat * self.seeds_per_run) % 2**31


class Strategy(ABC):
    """`_plan` yields three kinds of trial.

    - A new one.
    - A new one whose `role.parent` names a checkpoint, which it goes on from with its own values.
    - A paused one. It goes on from where it was, in the role that it has been given since.
    """

    def __init__(self, sweep: Sweep, setup: Setup, budget: Budget) -> None:
        self.sweep, self.setup, self.budget = sweep, setup, budget
        self.look = sweep.looks + 1  # the test of the recommendation that new runs are for
        self.candidates = Candidates(runs[0].candidate for runs in sweep.configs.values())
        sweep.tasks = setup.tasks
        self._planned = self._plan()

    @abstractmethod
    def _plan(self) -> Runs:
        """Every run that the sweep lacks."""

    def ask(self) -> Trial | None:
        """The next run. None if there is none until a run ends; with none under way, for good."""
        if trial := next(self._planned, None):
            self.candidates.add(trial.candidate)
            self.sweep.start(trial)
        return trial

    def decide(self, trial: Trial) -> Decision:
        """Called when the sweep has a new result of the trial."""
        return "continue"

    def end(self, trial: Trial, status: Status) -> None:
        self.sweep.end(trial, status)
        self.budget.add(trial)

    def repeats_left(self, like: Candidate | None = None) -> float:
        """How many more seeds of that candidate the budget pays for, on all tasks."""
        return self.budget.runs_left(self.sweep.live.values(), like) / self.setup.tasks

    def _started_runs(self, name: str, stage: Stage, repeat: int) -> list[Trial]:
        runs = self.sweep.configs.get(name, ())
        return [run for run in runs if run.role.repeat == repeat and run.role.stage == stage]

    def _missing_runs(
        self, candidate: Candidate, stage: Stage, repeat: int, **fields: Any
    ) -> list[Trial]:
        """The runs of that repeat which have not begun. `fields` are those of their roles."""
        begun = self._started_runs(candidate.name, stage, repeat)
        seed = begun[0].role.seed if begun else self.setup.seed_of(repeat)
        fields = {"steps": self.setup.steps, "look": self.look, **fields}
        return [
            Trial(
                _run_id(candidate.name, task, seed if repeat else None),
                Role.of(candidate, stage=stage, seed=seed, repeat=repeat, task=task, **fields),
            )
            for task in range(self.setup.tasks)
            if task not in [run.role.task for run in begun]
        ]

    def _repeat_numbers(self, name: str, stage: Stage, before: Moment | None = None) -> list[int]:
        """The repeat indices that the config has started in the stage."""
        roles = (run.role for run in self.sweep.configs.get(name, ()) if run.role.stage == stage)
        return sorted({role.repeat for role in roles if not before or role.moment < before})

    def _add_missing_seeds(
        self, stage: Stage, totals: Mapping[str, int], **fields: Any
    ) -> Iterator[Trial]:
        """The runs that bring each config up to its total of seeds, in turn, within the budget.

        The default config gets other seeds than the rest, so that a test finds them independent.
        """
        queues = []
        for name, total in totals.items():
            begun = self._repeat_numbers(name, stage)
            numbers = itertools.count(FIRST_REPEAT[stage] + (name == DEFAULT), 2)
            new = itertools.filterfalse(set(begun).__contains__, numbers)
            queues.append([(name, n) for n in itertools.islice(itertools.chain(begun, new), total)])
        for turn in itertools.zip_longest(*queues):
            for name, number in filter(None, turn):
                candidate = self.candidates[name]
                if self._started_runs(name, stage, number) or self.repeats_left(candidate) >= 1:
                    yield from self._missing_runs(candidate, stage, number, **fields)

    def _wait(self, *stages: Stage) -> Runs:
        while self.sweep.is_running(*stages):
            yield None


def _run_id(name: str, task: int, seed: int | None) -> str:
    """For people to read, as in t003-task1-seed100002."""
    parts = [name]
    if task:
        parts.append(f"task{task}")
    if seed is not None:
        parts.append(f"seed{seed}")
    return "-".join(parts)
