"""The strategy of `share_replay`: members that learn from one replay, at the same time.

After a third of the rounds, the worse half gives way to new members. After two thirds, the worse
half is dropped. The default config stays throughout.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from tune_rl.records.constraints import excess
from tune_rl.records.roles import DEFAULT
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.ledger import Ledger
from tune_rl.search.strategy.ranking import ranked
from tune_rl.search.strategy.runs import Candidate, Run

MOST_MEMBERS = 8
_FEWEST_MEMBERS = 3  # with two, only the default config would get to the end
MOST_CANDIDATES = 20  # with those that stand in for members that fail
_ROUNDS = 90
_AT_A_RUNG, _AT_THE_END = 0.004, 0.025  # one evaluation's share of the budget
_MOST_EVALUATION = 0.25  # the share of all of them, which long episodes would otherwise exceed


class Timetable(NamedTuple):
    """All numbers but the first and the last are environment steps."""

    members: int
    round_steps: int  # of all members together
    rung_evaluation: int
    last_evaluation: int
    capacity: int  # the rows that the replay holds

    @classmethod
    def of(
        cls, budget: float, members: int, envs: int, longest_episode: int, capacity: int
    ) -> Self:
        """The longest that `budget` steps pay for. Each member steps `envs` environments.

        It has fewer `members` if evaluating so many would leave too few steps for training.
        """
        at_a_rung, at_the_end = math.ceil(_AT_A_RUNG * budget), math.ceil(_AT_THE_END * budget)
        kept = math.ceil(members / 2)
        evaluation = 2 * members * max(at_a_rung, longest_episode)
        evaluation += (kept + 1) * max(at_the_end, longest_episode)  # and the policy's own score
        if members > _FEWEST_MEMBERS and evaluation > _MOST_EVALUATION * budget:
            return cls.of(budget, members - 1, envs, longest_episode, capacity)
        unit = math.lcm(members, kept) * envs
        round_steps = max(int((budget - evaluation) / _ROUNDS / unit), 0) * unit
        return cls(members, round_steps, at_a_rung, at_the_end, capacity)

    @property
    def steps(self) -> int:
        return _ROUNDS * self.round_steps

    @property
    def kept(self) -> int:
        return math.ceil(self.members / 2)

    @property
    def rungs(self) -> tuple[int, int]:
        return self.steps // 3, 2 * self.steps // 3

    def seats(self, step: int) -> int:
        """In the round that starts at `step`. Members leave one round after their rung."""
        return self.kept if step > self.rungs[1] else self.members

    def own_steps(self, step: int) -> int:
        return self.round_steps // self.seats(step)

    def evaluations(self, joined_at: int) -> list[list[int]]:
        """A member's `evaluation_schedule`. While it catches up, it takes no steps."""
        at_rungs = [[rung, self.rung_evaluation] for rung in self.rungs if rung > joined_at]
        return [*at_rungs, [self.steps, self.last_evaluation]]


class Population(Strategy):
    def __init__(self, ledger: Ledger, candidates: Sequence[Candidate], timetable: Timetable):
        super().__init__(ledger)
        self._candidates, self._timetable = candidates, timetable

    @property
    def seats(self) -> int:
        """The members that the next round should wait for."""
        return min(self._timetable.seats(self._front()), len(self.ledger.live) + len(self._spare()))

    def _front(self) -> int:
        """The steps that the population has got through."""
        return max((run.steps_done for run in self._members()), default=0)

    def _members(self) -> list[Run]:
        return [run for run in self.ledger.runs.values() if run.joined_at is not None]

    def _spare(self) -> list[Candidate]:
        return [each for each in self._candidates if not self.ledger.repeats(each, "search")]

    def _plan(self) -> Iterator[Run | None]:
        steps = self._timetable.steps
        while self.ledger.live or (self._spare() and self._front() < steps):
            if len(self.ledger.live) < self.seats and self._front() < steps:
                [run] = self.ledger.missing(self._spare()[0], "search", 0)
                run.steps, run.joined_at = steps, self._front()
                yield run
            else:
                yield None

    def _prunes(self, run: Run) -> bool:
        """A round after a rung, since only then has every member reported its score there."""
        passed = [rung for rung in self._timetable.rungs if rung < run.steps_done]
        if not passed or run.progress == 1:
            return False
        rung = passed[-1]
        rivals = [each for each in self.ledger.live.values() if _was_scored(each, rung)]
        kept = self._timetable.kept
        if rung == self._timetable.rungs[0]:  # each that leaves is replaced
            empty_seats = self._timetable.members - len(self.ledger.live)
            kept = max(kept, len(rivals) - len(self._spare()) + empty_seats)
        return run in sorted(rivals, key=lambda each: self._place(each, rung))[kept:]

    def _place(self, run: Run, rung: int) -> tuple[bool, float, float]:
        report = next(report for report in run.curve if report.steps == rung)
        beyond = excess(self.ledger.constraints, [report.limited])
        return run.candidate.name != DEFAULT, beyond, -report.score

    def ranking(self) -> list[Candidate]:
        """The members that have finished, best first."""
        return ranked(self.ledger, [run.candidate for run in self._members() if run.has_score])


def _was_scored(run: Run, rung: int) -> bool:
    return run.joined_at is not None and run.joined_at < rung <= run.steps_done
