"""The strategy of `explain`: one factorial experiment around the pick, in two rounds.

Each run has a new seed. The second round follows from the scores of the first, in whatever order
its runs end, so a resume comes to the same effects.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tune_rl.records.checkpoints import best_policy
from tune_rl.records.checks import steps_to_learn
from tune_rl.records.effects import Explanation
from tune_rl.records.history import Status, Sweep, Trial
from tune_rl.records.roles import DEFAULT, Candidate
from tune_rl.search.strategy.base import FIRST_REPEAT, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.changes import Change, FactorSet
from tune_rl.search.strategy.confirmation import Confirmation
from tune_rl.search.strategy.factorial import Design, RunChanges
from tune_rl.search.strategy.findings import DesignRow, Findings
from tune_rl.search.strategy.names import values_key

DEFAULT_BUDGET = 32


@dataclass(frozen=True)
class ExplainSettings:
    small_experiment: int = 4  # changes that any budget tries, if a run is left over
    spare_runs: int = 8  # beyond one for each effect, in the first round
    settled: float = 0.005  # the first round's level of error, so that luck closes no question
    # The proposal's seeds against the pick. If it wins, five against five can show it `better`.
    refining_seeds: int = 3
    judging_seeds: int = 5

    def first_round(self, runs: int, changes: int) -> int:
        """The first round's size. It leaves a reserve, since runs may cost more than expected."""
        return max(min(max(runs // 2, changes + self.spare_runs), math.floor(0.75 * runs)), 2)


def winners_steps_to_learn(sweep: Sweep) -> int:
    """0 unless the search chose its run length, and has a policy."""
    policy = best_policy(sweep) if sweep.chooses_length else None
    return steps_to_learn(policy.result) if policy else 0


class Explainer(Strategy):
    """The budget is given the first round's runs when that has ended, and no restart counts."""

    def __init__(
        self, sweep: Sweep, setup: Setup, budget: Budget, pick: str, factor_set: FactorSet
    ) -> None:
        super().__init__(sweep, setup, budget)
        self._pick, self._settings = self.candidates[pick], ExplainSettings()
        self._size = int(budget.steps / (budget.expected_cost * setup.tasks))
        self._asked = factor_set
        # Two runs go to the mean and the interaction.
        least = max(min(self._size - 2, self._settings.small_experiment), 1)
        self._factor_set = factor_set.limited_to(self._size - 2, least)
        has_room = self._size >= len(self._factor_set.changes) + self._settings.spare_runs
        self._design = Design(self._factor_set.factors, has_interaction=has_room)
        # In the order of planning. The journal has them in the order in which they got a core.
        self._rows = sorted(self._earlier_rows(), key=lambda row: row.repeat)

    def end(self, trial: Trial, status: Status) -> None:
        self.sweep.end(trial, status)

    def _plan(self) -> Runs:
        settings, changes = self._settings, self._factor_set.changes
        weights = dict.fromkeys(changes, 1.0)
        size = settings.first_round(self._size, len(changes))
        yield from self._round(size, weights)
        for run in (run for row in self._rows[:size] for run in row.runs(self.sweep)):
            self.budget.add(run, run.own_steps)

        first = Findings(
            self.sweep, self._factor_set, self._design, self._rows[:size], settings.settled
        )
        left = self.budget.steps_left()
        # Short runs must not take the place of a policy that trained for far longer.
        refines = first.proposal() and not self.sweep.chooses_length and left >= self._test_cost()
        left -= self._test_cost() if refines else 0
        verdicts = {change: first.verdict(change) for change in changes}
        if "unclear" in verdicts.values():
            # Runs with a value that is clearly worse would only add noise.
            usable = [change for change in changes if verdicts[change] != "worse"]
            weights = {change: float(verdicts[change] == "unclear") for change in usable}
            size += max(int(left / (self.budget.run_cost * self.setup.tasks)), 0)
        yield from self._round(size, weights)

        if refines and (proposal := self._findings().proposal()):
            field = [self._pick, self._candidate(proposal)]
            default = Candidate(DEFAULT, self._pick.algorithm, {})
            seeds = settings.refining_seeds, settings.judging_seeds
            yield from Confirmation(self.sweep, self.setup, field, default, *seeds).runs()

    def _round(self, size: int, weights: Mapping[Change, float]) -> Runs:
        """Plans runs until the design has that many rows."""
        for row in self._rows:
            yield from self._runs(row)
        while len(self._rows) < size:
            rng = np.random.default_rng([self.setup.seed, len(self._rows)])
            options = self._design.next_runs([row.made for row in self._rows], weights, rng)
            made = next(filter(self._is_valid, options), RunChanges())
            name = self.candidates.add(self._candidate(made), "x").name
            repeats = (run.role.repeat + 1 for run in self._explaining_runs())
            self._rows.append(DesignRow(made, name, max(repeats, default=FIRST_REPEAT["explain"])))
            yield from self._runs(self._rows[-1])
        yield from self._wait("explain")

    def _is_valid(self, made: RunChanges) -> bool:
        return self._factor_set.is_valid(self._factor_set.values_with(made))

    def _explaining_runs(self) -> list[Trial]:
        return [run for run in self.sweep.trials.values() if run.role.stage == "explain"]

    def _earlier_rows(self) -> Iterator[DesignRow]:
        """Rows from earlier calls that fit this design."""
        known = {(f.name, c.label): c for f in self._factor_set.factors for c in f.changes}
        for run in self._explaining_runs():
            role = run.role
            if role.task or role.changes is None or not role.changes.items() <= known.keys():
                continue
            made = RunChanges(known[item] for item in role.changes.items())
            is_same = values_key(self._candidate(made)) == values_key(run.candidate)
            if is_same and role.steps == self._steps(made):
                yield DesignRow(made, role.config_name, role.repeat)

    def _runs(self, row: DesignRow) -> list[Trial]:
        fields = {"steps": self._steps(row.made), "changes": self._labels(row.made)}
        return self._missing_runs(self.candidates[row.config], "explain", row.repeat, **fields)

    def _steps(self, made: RunChanges) -> int:
        return (
            min(change.steps or self.setup.steps for change in made) if made else self.setup.steps
        )

    def _labels(self, made: RunChanges) -> dict[str, str]:
        return {f.name: c.label for f in self._factor_set.factors for c in f.changes if c in made}

    def _candidate(self, made: RunChanges) -> Candidate:
        values, move = self._factor_set.values_with(made), ", ".join(self._labels(made))
        return Candidate("", self._pick.algorithm, values, self._pick.name, move or None)

    def _test_cost(self) -> float:
        searched = self.sweep.repeats(self._pick.name, "search")
        costs = (sum(run.own_steps for run in runs) for runs in searched)
        seeds = 2 * (self._settings.refining_seeds + self._settings.judging_seeds)
        return seeds * max(itertools.chain([self.budget.run_cost * self.setup.tasks], costs))

    def _findings(self) -> Findings:
        return Findings(self.sweep, self._factor_set, self._design, self._rows)

    def found(self) -> Explanation:
        """The explanation, once the experiment has ended."""
        found = self._findings()
        effects, proposal = found.effects(), found.proposal()
        keys = dict.fromkeys(factor.key for factor in self._asked.factors)
        needed = winners_steps_to_learn(self.sweep)
        return Explanation(
            config=self._pick.name,
            effects=effects,
            speed_effects=found.speed_effects(),
            responses=found.responses(),
            proposals=[self._factor_set.values_with(proposal)] if proposal else [],
            left_out=[key for key in keys if key not in {effect.key for effect in effects}],
            timesteps=self.setup.steps if self.sweep.chooses_length else None,
            needed_timesteps=needed if needed > 1.5 * self.setup.steps else None,
        )
