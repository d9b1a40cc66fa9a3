"""The strategy of `explain`: changes to the pick, on the same seeds as the pick itself.

It goes in rounds, and each waits for the one before. So all that it does follows from the scores,
in whatever order the runs end, and a resume comes to the same effects.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np

from tune_rl.records.effects import Effect, Explanation
from tune_rl.records.roles import Parent
from tune_rl.search.strategy import estimates
from tune_rl.search.strategy.changes import Change, Questions
from tune_rl.search.strategy.confirmation import confirmation_runs
from tune_rl.search.strategy.estimates import Estimate
from tune_rl.search.strategy.ledger import FIRST_REPEAT, Ledger, Repeat
from tune_rl.search.strategy.runs import Candidate, Run, Values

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


class Explainer:
    """`budget` and `run_cost`, that of one full run, are in environment steps."""

    def __init__(
        self, ledger: Ledger, pick: Candidate, questions: Questions, budget: float, run_cost: float
    ) -> None:
        self._ledger, self._pick, self._questions = ledger, pick, questions
        self._budget, self._repeat_cost = budget, run_cost * len(ledger.tasks)
        self._seeds: Wanted = Counter()  # that each config has had, in the rounds so far
        self._screened: dict[Change, Estimate] = {}
        self._screen_cost = 0
        self._tried: dict[Change, Candidate] = {}
        self._branches: dict[str, Change] = {}
        self._left_out: list[str] = []

    def runs(self, leader: Candidate) -> Iterator[Run | None]:
        """`leader` is the search's own pick, from which any later one has taken over."""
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
            if not refines and self.found().better and self._left() >= self._refining_cost():
                refines = True
                self._budget -= self._refining_cost()
            if not (wanted := self._next_round()):
                break
            yield from self._round(wanted)
        if refines and (better := self.found().better):
            field = [self._pick, self._ledger.candidates[better[0]]]
            self._ledger.default(self._pick.algorithm)
            yield from confirmation_runs(self._ledger, leader, field, REFINING_SEEDS, JUDGING_SEEDS)

    def _choose(self) -> tuple[list[Change], list[Change]]:
        """The changes to try alone, and those to screen: the finest that the budget allows."""
        questions = self._questions
        every = [change for changes in questions.further for change in changes]
        one_each = [changes[0] for changes in questions.further]
        room = self._room()
        for further in (every, one_each):
            if (FEWEST_SEEDS + 1) * len(further) <= room:
                return [*questions.first, *further], []
        if one_each and estimates.screen_size(len(one_each), room - AFTER_SCREEN):
            return questions.first, one_each
        if questions.group:
            alone = list(questions.first)
            alone.insert(AHEAD_OF_GROUP, questions.group)
            return alone, []
        return [*questions.first, *one_each], []

    def _room(self) -> float:
        """For the further keys, in seeds of a full run, once the first changes have enough."""
        cost = self._repeat_cost + sum(map(self._expected_cost, self._questions.first))
        return (self._budget - FEWEST_SEEDS * cost) / self._repeat_cost

    def _opening(self, changes: Sequence[Change]) -> Iterator[Run | None]:
        """One seed for as many changes as fit, and a second if it fits for all of them."""
        limit, taken = OPENING_SHARE * self._budget, list[Change]()
        for change in changes:
            cost = self._cost(self._with_seeds([*taken, change], 1))
            if cost <= (limit if taken else self._budget):
                taken.append(change)
            elif change.key not in self._left_out:
                self._left_out.append(change.key)
        yield from self._round(self._with_seeds(taken, 1))
        if self._spent() + self._cost(second := self._with_seeds(taken, 1)) <= limit:
            yield from self._round(second)

    def _screen(self, changes: Sequence[Change]) -> Iterator[Run | None]:
        """Runs that each make half of the changes, to learn which are worth trying alone."""
        size = estimates.screen_size(len(changes), self._room() - AFTER_SCREEN)
        assert size
        design, rows = [], []
        for number, row in enumerate(estimates.screen_design(len(changes), size)):
            made = [change for change, is_made in zip(changes, row, strict=True) if is_made]
            values = self._questions.values | {change.key: change.tried for change in made}
            if self._questions.is_valid(values):
                candidate = self._candidate(values, ", ".join(change.key for change in made))
                design.append(row)
                rows.append((candidate, number % SCREEN_SEEDS))
                yield from self._missing(*rows[-1])
        yield from self._wait()
        repeats = [self._repeat(*row) for row in rows]
        self._screen_cost = sum(run.own_cost for runs in repeats for run in runs)
        matrix = np.array(design).reshape(-1, len(changes))
        found = estimates.screen_estimates(matrix, list(map(self._score, repeats)))
        self._screened = {c: each for c, each in zip(changes, found, strict=True) if each}
        self._left_out += [change.key for change in changes if change not in self._screened]

    def _next_round(self) -> Wanted:
        """More seeds for the unclear changes that are likeliest to become clear."""
        found = self._estimates()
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

    def _round(self, wanted: Wanted) -> Iterator[Run | None]:
        """Trunks go first, so that other runs fill the time until their branches can start."""
        ledger = self._ledger
        order = sorted(wanted, key=lambda name: (name in self._branches, not self._forks(name)))
        for name in order:
            for seed in range(self._seeds[name], wanted[name]):
                for run in self._missing(ledger.candidates[name], seed):
                    if (change := self._branches.get(name)) and change.trunk:
                        trunk = self._repeat(self._candidate(change.trunk.values), seed)[run.task]
                        while trunk.status == "running":
                            yield None
                        run.parent = Parent(trunk.id, change.trunk.fork)
                    yield run
        yield from self._wait()
        self._seeds = wanted

    def _missing(self, candidate: Candidate, seed: int) -> list[Run]:
        runs = self._ledger.missing(candidate, "explain", FIRST_REPEAT["explain"] + seed)
        lengths = [change.steps for change, tried in self._tried.items() if tried is candidate]
        for run in runs:
            run.steps = next(filter(None, lengths), run.steps)
            run.forks = self._forks(candidate.name)
        return runs

    def _forks(self, name: str) -> list[int]:
        trunks = [change.trunk for change in self._branches.values() if change.trunk]
        return sorted({t.fork for t in trunks if self._candidate(t.values).name == name})

    def _wait(self) -> Iterator[None]:
        while self._ledger.is_running(["explain"]):
            yield None

    def _candidate(self, values: Values, move: str | None = None) -> Candidate:
        pick = self._pick
        if values == self._questions.values:
            return pick
        return self._ledger.candidate(pick.algorithm, values, pick.name, move, prefix="x")

    def _repeat(self, candidate: Candidate, seed: int) -> Repeat:
        return self._ledger.repeats(candidate, "explain")[FIRST_REPEAT["explain"] + seed]

    def _repeats(self, name: str) -> list[Repeat]:
        candidate = self._ledger.candidates[name]
        return [self._repeat(candidate, seed) for seed in range(self._seeds[name])]

    def _expected_cost(self, change: Change) -> float:
        """Of one seed. Evaluation is counted in full, also for a branch."""
        steps = self._ledger.steps
        skipped = steps - (change.steps or steps) + (change.trunk.fork if change.trunk else 0)
        return self._repeat_cost - skipped * len(self._ledger.tasks)

    def _costs(self, name: str) -> list[float]:
        """Of each seed that the config has had. A failure counts as a whole run."""
        expected = self._repeat_cost
        if name in self._branches:
            expected = self._expected_cost(self._branches[name])
        costs = [
            sum(run.own_cost for run in runs) if all(run.has_score for run in runs) else expected
            for runs in self._repeats(name)
        ]
        return costs or [expected]

    def _trained(self) -> list[str]:
        """The configs that have had a seed."""
        return [name for name, seeds in self._seeds.items() if seeds]

    def _cost(self, wanted: Wanted) -> float:
        """Evaluation takes longer on some seeds, so this goes by the dearest run so far."""
        costs = (cost for name in self._trained() for cost in self._costs(name))
        dearest = max(costs, default=self._repeat_cost)
        return sum(
            more * (max(self._costs(name)) if name in self._branches else dearest)
            for name, more in (wanted - self._seeds).items()
        )

    def _spent(self) -> float:
        return self._screen_cost + sum(sum(self._costs(name)) for name in self._trained())

    def _left(self) -> float:
        return self._budget - self._spent()

    def _refining_cost(self) -> float:
        searched = self._ledger.ended(self._pick, "search")
        costs = [self._repeat_cost, *(sum(run.own_cost for run in runs) for runs in searched)]
        return 2 * (REFINING_SEEDS + JUDGING_SEEDS) * max(costs)

    def _score(self, runs: Repeat) -> float:
        return fmean(map(self._ledger.value, runs))

    def _estimates(self) -> dict[Change, Estimate]:
        scores = {name: list(map(self._score, self._repeats(name))) for name in self._trained()}
        kept = scores.pop(self._pick.name, [])
        # A branch shares most of its noise with its trunk, and would count that again.
        noise = estimates.run_noise(kept, [scores[n] for n in scores if n not in self._branches])
        found = {}
        for change, candidate in self._tried.items():
            screened = self._screened.get(change)
            if candidate.name in scores:
                alone = estimates.paired_estimate(kept, scores[candidate.name], noise)
                found[change] = estimates.combined(alone, screened) if screened else alone
            elif screened:
                found[change] = screened
        return found

    def _effect(self, change: Change, found: dict[Change, Estimate]) -> Effect:
        name, estimate = self._tried[change].name, found[change]
        repeats, interval = self._repeats(name), estimate.interval(len(found))
        needed = FEWEST_SEEDS - 1 if change in self._screened else FEWEST_SEEDS
        if interval and len(repeats) < needed:  # so few seeds may all have collapsed by chance
            interval = [min(interval[0], 0.0), max(interval[1], 0.0)]
        seeds = [runs[0].seed for runs in repeats if runs[0].seed is not None]
        effect = Effect(
            key=change.key,
            kept=change.kept,
            tried=change.tried,
            change=estimate.change,
            interval=interval,
            seeds=seeds,
            verdict="unclear",
            label=change.label,
            config=name if repeats else None,
        )
        if interval and not interval[0] <= 0 <= interval[1]:
            effect.verdict = "better" if estimate.change > 0 else "worse"
        if repeats and self._ledger.excess(repeats):
            effect.label += " (breaks a constraint)"
        return effect

    def found(self) -> Explanation:
        """From the rounds that have ended."""
        found = self._estimates()
        effects = [self._effect(change, found) for change in found]
        return Explanation(self._pick.name, effects, list(self._left_out))
