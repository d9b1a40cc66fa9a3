"""The strategy of `explain`: changes to the pick, on the same seeds as the pick itself.

It goes in rounds, and each waits for the one before. So all that it does follows from the scores,
in whatever order the runs end, and a resume comes to the same effects.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from tune_rl.records.effects import Effect, Explanation
from tune_rl.records.history import Repeat, Status, Sweep, Trial
from tune_rl.records.roles import DEFAULT, Candidate, Values
from tune_rl.records.scores import Scores
from tune_rl.records.values import redact, redact_secrets_of
from tune_rl.search.strategy import contrasts
from tune_rl.search.strategy.base import FIRST_REPEAT, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.changes import Change, Questions
from tune_rl.search.strategy.confirmation import Confirmation
from tune_rl.search.strategy.contrasts import Contrast

DEFAULT_BUDGET = 32
FEWEST_SEEDS = 3  # for a verdict. A screen counts as one.
OPENING_SHARE = 0.62  # of the budget, for seeds that go to every change alike
ROUND_SHARE = 0.25  # of what is left
SMALLEST_ROUND = 3  # runs
AHEAD_OF_GROUP = 6  # changes that come before the one which stands for all further keys
SCREEN_SEEDS = 4
AFTER_SCREEN = 5  # runs that must be left beside the pick's, to try its suspects alone
# An alternative's seeds against the pick. If it wins, five against five can show it `better`.
REFINING_SEEDS, JUDGING_SEEDS = 3, 5

Wanted = Counter[str]  # how many seeds each config is to have, by name


class Explainer(Strategy):
    """The budget is given a round's runs when that has ended, and no restart counts."""

    def __init__(
        self, sweep: Sweep, setup: Setup, budget: Budget, pick: str, questions: Questions
    ) -> None:
        super().__init__(sweep, setup, budget)
        self._pick, self._questions = self.candidates[pick], questions
        self._repeat_cost = budget.expected_cost * setup.tasks
        self._seeds: Wanted = Counter()  # that each config has had, in the rounds so far
        self._screened: dict[Change, Contrast] = {}
        self._tried: dict[Change, Candidate] = {}
        self._branches: dict[str, Change] = {}
        self._left_out: list[str] = []

    def end(self, trial: Trial, status: Status) -> None:
        self.sweep.end(trial, status)

    def _plan(self) -> Runs:
        alone, screened = self._choose()
        for change in (*alone, *screened):
            self._tried[change] = candidate = self._candidate(change.values, change.label)
            if change.trunk:
                self._branches[candidate.name] = change
        yield from self._opening(alone)
        if screened:
            yield from self._screen(screened)
        refines = False  # whether budget is set aside to try a better change against the pick
        while True:
            # Short runs must not take the place of a policy that trained for far longer.
            may_refine = not (refines or self.sweep.chooses_length)
            if may_refine and self.found().better and self._left() >= self._refining_cost():
                refines = True
                self.budget.steps -= self._refining_cost()
            if not (wanted := self._next_round()):
                break
            yield from self._round(wanted)
        if refines and (better := self.found().better):
            field, seeds = [self._pick.name, better[0]], (REFINING_SEEDS, JUDGING_SEEDS)
            default = Candidate(DEFAULT, self._pick.algorithm, {})
            yield from Confirmation(self.sweep, self.setup, field, default, *seeds).runs()

    def _choose(self) -> tuple[list[Change], list[Change]]:
        """The changes to try alone, and those to screen: the finest that the budget allows."""
        questions = self._questions
        every = [change for changes in questions.further for change in changes]
        one_each = [changes[0] for changes in questions.further]
        room = self._room()
        for further in (every, one_each):
            if (FEWEST_SEEDS + 1) * len(further) <= room:
                return [*questions.first, *further], []
        if one_each and contrasts.screen_size(len(one_each), room - AFTER_SCREEN):
            return questions.first, one_each
        if questions.group:
            alone = list(questions.first)
            alone.insert(AHEAD_OF_GROUP, questions.group)
            return alone, []
        return [*questions.first, *one_each], []

    def _room(self) -> float:
        """For the further keys, in seeds of a full run, once the first changes have enough."""
        cost = self._repeat_cost + sum(map(self._expected_cost, self._questions.first))
        return (self.budget.steps - FEWEST_SEEDS * cost) / self._repeat_cost

    def _opening(self, changes: Sequence[Change]) -> Runs:
        """One seed for as many changes as fit, and a second if it fits for all of them."""
        limit, taken = OPENING_SHARE * self.budget.steps, list[Change]()
        for change in changes:
            cost = self._cost(self._with_seeds([*taken, change], 1))
            if cost <= (limit if taken else self.budget.steps):
                taken.append(change)
            elif change.key not in self._left_out:
                self._left_out.append(change.key)
        yield from self._round(self._with_seeds(taken, 1))
        if self._cost(second := self._with_seeds(taken, 1)) <= limit - self._spent():
            yield from self._round(second)

    def _screen(self, changes: Sequence[Change]) -> Runs:
        """Runs that each make half of the changes, to learn which are worth trying alone."""
        size = contrasts.screen_size(len(changes), self._room() - AFTER_SCREEN)
        assert size
        design, rows = [], []
        for number, row in enumerate(contrasts.screen_design(len(changes), size)):
            made = [change for change, is_made in zip(changes, row, strict=True) if is_made]
            values = self._questions.values | {change.key: change.tried for change in made}
            if self._questions.is_valid(values):
                candidate = self._candidate(values, ", ".join(change.key for change in made))
                design.append(row)
                rows.append((candidate, number % SCREEN_SEEDS))
                yield from self._runs(*rows[-1])
        yield from self._wait("explain")
        repeats = [self._repeat(*row) for row in rows]
        self._pay(repeats)
        matrix = np.array(design).reshape(-1, len(changes))
        found = contrasts.screen_contrasts(matrix, self._merits(Scores(self.sweep), repeats))
        self._screened = {c: each for c, each in zip(changes, found, strict=True) if each}
        self._left_out += [change.key for change in changes if change not in self._screened]

    def _next_round(self) -> Wanted:
        """More seeds for the unclear changes that are likeliest to become clear."""
        found = self._contrasts()
        unclear = [change for change in found if not self._effect(change, found).is_clear]
        unclear.sort(key=lambda change: -found[change].promise)
        left = self._left()
        size = max(ROUND_SHARE * left, SMALLEST_ROUND * self._repeat_cost)
        taken: list[Change] = []
        for change in unclear:
            if self._cost(self._with_seeds(taken, 1)) >= size:
                break
            if self._cost(self._with_seeds([*taken, change], 1)) <= left:
                taken.append(change)
        if not taken:
            return Counter()
        each = self._cost(self._with_seeds(taken, 1)) + self._repeat_cost  # with the pick's
        return self._with_seeds(taken, max(int(ROUND_SHARE * left / each), 1))

    def _with_seeds(self, changes: Iterable[Change], more: int) -> Wanted:
        """Those changes get `more` seeds, and the pick and their trunks get all of theirs."""
        wanted = Counter(self._seeds)
        for change in changes:
            name = self._tried[change].name
            names = [self._pick.name, name]
            if change.trunk:
                names.append(self._candidate(change.trunk.values).name)
            wanted |= Counter(dict.fromkeys(names, self._seeds[name] + more))
        return wanted

    def _round(self, wanted: Wanted) -> Runs:
        """Trunks go first, so that other runs fill the time until their branches can start."""
        order = sorted(wanted, key=lambda name: (name in self._branches, not self._forks(name)))
        new = [(name, seed) for name in order for seed in range(self._seeds[name], wanted[name])]
        for name, seed in new:
            for run in self._runs(self.candidates[name], seed):
                if (change := self._branches.get(name)) and change.trunk:
                    trunk = self._repeat(self._candidate(change.trunk.values), seed)[run.role.task]
                    while trunk.id in self.sweep.live:
                        yield None
                    run.role = replace(run.role, parent=(trunk.id, change.trunk.fork))
                yield run
        yield from self._wait("explain")
        self._pay(self._repeat(self.candidates[name], seed) for name, seed in new)
        self._seeds = wanted

    def _runs(self, candidate: Candidate, seed: int) -> list[Trial]:
        lengths = [change.steps for change, tried in self._tried.items() if tried is candidate]
        steps, forks = next(filter(None, lengths), self.setup.steps), self._forks(candidate.name)
        repeat = FIRST_REPEAT["explain"] + seed
        return self._missing(candidate, "explain", repeat, steps=steps, forks=forks)

    def _pay(self, repeats: Iterable[Repeat]) -> None:
        for runs in repeats:
            for run in runs:
                self.budget.add(run, run.own_steps)

    def _forks(self, name: str) -> list[int]:
        trunks = [change.trunk for change in self._branches.values() if change.trunk]
        return sorted({t.fork for t in trunks if self._candidate(t.values).name == name})

    def _candidate(self, values: Values, move: str | None = None) -> Candidate:
        pick = self._pick
        if values == self._questions.values:
            return pick
        return self.candidates.add(Candidate("", pick.algorithm, values, pick.name, move), "x")

    def _repeat(self, candidate: Candidate, seed: int) -> Repeat:
        runs = self._begun(candidate.name, "explain", FIRST_REPEAT["explain"] + seed)
        return sorted(runs, key=lambda run: run.role.task)

    def _repeats(self, name: str) -> list[Repeat]:
        candidate = self.candidates[name]
        return [self._repeat(candidate, seed) for seed in range(self._seeds[name])]

    def _expected_cost(self, change: Change) -> float:
        """Of one seed. Evaluation is counted in full, also for a branch."""
        steps = self.setup.steps
        skipped = steps - (change.steps or steps) + (change.trunk.fork if change.trunk else 0)
        return self._repeat_cost - skipped * self.setup.tasks

    def _seed_cost(self, name: str) -> float:
        """A branch goes by its own seeds, since it trains only a part of a run."""
        if name not in self._branches:
            return self.budget.run_cost * self.setup.tasks
        whole = (runs for runs in self._repeats(name) if all(run.final for run in runs))
        costs = (sum(run.own_steps for run in runs) for runs in whole)
        return max(costs, default=self._expected_cost(self._branches[name]))

    def _cost(self, wanted: Wanted) -> float:
        return sum(more * self._seed_cost(name) for name, more in (wanted - self._seeds).items())

    def _spent(self) -> float:
        return self.budget.steps - self._left()

    def _left(self) -> float:
        return self.budget.steps_left()

    def _refining_cost(self) -> float:
        searched = self.sweep.repeats(self._pick.name, "search")
        costs = [self._repeat_cost, *(sum(run.own_steps for run in runs) for runs in searched)]
        return 2 * (REFINING_SEEDS + JUDGING_SEEDS) * max(costs)

    def _merits(self, scores: Scores, repeats: list[Repeat]) -> list[float]:
        return [fmean(map(scores.of, runs)) for runs in repeats]

    def _contrasts(self) -> dict[Change, Contrast]:
        of_runs, trained = Scores(self.sweep), [name for name, n in self._seeds.items() if n]
        scores = {name: self._merits(of_runs, self._repeats(name)) for name in trained}
        kept = scores.pop(self._pick.name, [])
        # A branch shares most of its noise with its trunk, and would count that again.
        noise = contrasts.run_noise(kept, [scores[n] for n in scores if n not in self._branches])
        found = {}
        for change, candidate in self._tried.items():
            screened = self._screened.get(change)
            if candidate.name in scores:
                alone = contrasts.paired_contrast(kept, scores[candidate.name], noise)
                found[change] = contrasts.combined(alone, screened) if screened else alone
            elif screened:
                found[change] = screened
        return found

    def _effect(self, change: Change, found: dict[Change, Contrast]) -> Effect:
        name, estimate = self._tried[change].name, found[change]
        repeats, interval = self._repeats(name), estimate.interval(len(found))
        needed = FEWEST_SEEDS - 1 if change in self._screened else FEWEST_SEEDS
        if interval and len(repeats) < needed:  # so few seeds may all have collapsed by chance
            interval = [min(interval[0], 0.0), max(interval[1], 0.0)]
        seeds = [runs[0].role.seed for runs in repeats if runs[0].role.seed is not None]
        scores, runs = Scores(self.sweep), [run for repeat in repeats for run in repeat]
        failures = sum(not scores.has_score(run) for run in runs)
        effect = Effect(
            key=change.key,
            kept=redact(change.kept, change.key),
            tried=redact(change.tried, change.key),
            change=estimate.change,
            interval=interval,
            seeds=seeds,
            verdict="unclear",
            label=redact_secrets_of({change.key: change.tried}, change.label),
            config=name if repeats else None,
        )
        if interval and not interval[0] <= 0 <= interval[1]:
            effect.verdict = "better" if estimate.change > 0 else "worse"
        if runs and failures == len(runs):  # the worst score seen only stands in for theirs
            effect.label += " (failed on every seed)"
            effect.verdict = "worse" if len(repeats) >= needed else "unclear"
        elif runs and scores.excess(runs):
            effect.label += " (breaks a constraint)"
        return effect

    def found(self) -> Explanation:
        """From the rounds that have ended."""
        found = self._contrasts()
        effects = [self._effect(change, found) for change in found]
        steps = self.setup.steps if self.sweep.chooses_length else None
        return Explanation(self._pick.name, effects, list(self._left_out), steps)
