"""The strategy of `share_replay`: members that learn from one replay, at the same time.

After a third of the rounds, the worse half gives way to new members. After two thirds, the worse
half is dropped. The default config stays throughout.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from tune_rl.records.constraints import excess
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.records.standings import merit
from tune_rl.search.strategy.base import Decision, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget

MOST_MEMBERS = 8
_FEWEST_MEMBERS = 3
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
        kept = _kept(members)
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
        return _kept(self.members)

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


def _kept(members: int) -> int:
    """Half of them. The default config always stays, so it needs a rival."""
    return min(max(math.ceil(members / 2), 2), members)


class Population(Strategy):
    """The timetable spends the budget."""

    def __init__(
        self, sweep: Sweep, setup: Setup, candidates: Sequence[Candidate], timetable: Timetable
    ) -> None:
        super().__init__(sweep, setup, Budget())
        self._queue, self._timetable = list(map(self.candidates.add, candidates)), timetable

    @property
    def seats(self) -> int:
        """The members that the next round should wait for."""
        return min(self._timetable.seats(self._front()), len(self.sweep.live) + len(self._spare()))

    def _front(self) -> int:
        """The steps that the population has got through."""
        members = (trial for trial in self.sweep.trials.values() if trial.role.stage == "search")
        return max((trial.timesteps for trial in members), default=0)

    def _spare(self) -> list[Candidate]:
        return [each for each in self._queue if not self._begun(each.name, "search", 0)]

    def _plan(self) -> Runs:
        steps = self._timetable.steps
        while self.sweep.live or (self._spare() and self._front() < steps):
            if len(self.sweep.live) < self.seats and self._front() < steps:
                joins = {"steps": steps, "joined_at": self._front()}
                yield from self._missing(self._spare()[0], "search", 0, **joins)
            else:
                yield None

    def decide(self, trial: Trial) -> Decision:
        """A round after a rung, since only then has every member reported its score there."""
        passed = [rung for rung in self._timetable.rungs if rung < trial.timesteps]
        if not passed or trial.progress == 1:
            return "continue"
        rung = passed[-1]
        rivals = [each for each in self.sweep.live.values() if _was_scored(each, rung)]
        kept = self._timetable.kept
        if rung == self._timetable.rungs[0]:  # each that leaves is replaced
            empty_seats = self._timetable.members - len(self.sweep.live)
            kept = max(kept, len(rivals) - len(self._spare()) + empty_seats)
        behind = sorted(rivals, key=lambda each: self._place(each, rung))[kept:]
        return "prune" if trial in behind else "continue"

    def _place(self, trial: Trial, rung: int) -> tuple[bool, float, float]:
        sweep, result = self.sweep, next(each for each in trial.results if each.timesteps >= rung)
        score = merit(result.value(sweep.metric), sweep.mode)
        is_rival = trial.role.config_name != DEFAULT
        return is_rival, excess(sweep.constraints, [result.metrics]), -score


def _was_scored(trial: Trial, rung: int) -> bool:
    joined_at = trial.role.joined_at
    return joined_at is not None and joined_at < rung <= trial.timesteps
