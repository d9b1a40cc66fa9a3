"""The strategy of `searcher: auto`: try configs and race the leaders, in cycles; check the pick.

A cycle runs new configs on the sweep's seed, and prunes. Its race then gives the leaders more
seeds, so no one seed decides where the next cycle looks. The check tests the pick on new seeds.
Each round is planned from the earlier ones alone, so a resumed search plans the same runs.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tune_rl.records.estimates import Estimate, estimate_configs
from tune_rl.records.history import Status, Sweep, Trial
from tune_rl.records.roles import BUDGETED, CHOOSING, DEFAULT, Candidate, Moment, Stage
from tune_rl.records.scores import Scores
from tune_rl.search.strategy.base import FIRST_REPEAT, Decision, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.evidence import evidence_for_pick, runs_before
from tune_rl.search.strategy.pruner import Pruner, RunPruner

DEFAULT_BUDGET = 32

# Given the estimates so far, best first, it yields the configs to try. Known ones are skipped.
Source = Callable[[dict[str, Estimate]], Iterable[Candidate]]


@dataclass(frozen=True)
class CheckPlan:
    pick_seeds: int
    default_seeds: int

    @property
    def seeds(self) -> int:
        return self.pick_seeds + self.default_seeds

    def resized(self, seeds: int) -> "CheckPlan":
        """The plan scaled to another size. The default config gets no seed rather than one."""
        of_default = round(seeds * self.default_seeds / max(self.seeds, 1))
        return CheckPlan(seeds - of_default, of_default) if of_default > 1 else CheckPlan(seeds, 0)


@dataclass(frozen=True)
class AutoSettings:
    """Sizes count full runs on all tasks. benchmarks/landscapes/replay.py has the ablations."""

    rungs: tuple[float, ...] = (0.2, 0.5)  # shares of a run, at which it may be pruned
    kept_share: float = 0.25
    spares_best_return: bool = True
    max_cycles: int = 5
    min_cycle_size: float = 3.5
    race_share: float = 0.35  # of what the check leaves
    race_from: float = 13  # where it leaves less, more configs pay better than more seeds
    race_rounds: int = 3  # in a cycle. Each is half as large as the one before.
    # Seven seeds give an interval of over 95%, and against three they can show a lead.
    check: CheckPlan = CheckPlan(pick_seeds=7, default_seeds=3)
    max_check_share: float = 0.4
    max_consecutive_failures: int = 8

    def check_plan(self, total: float) -> CheckPlan:
        """The check's seeds for a search of that many runs."""
        seeds = min(self.max_check_share * total, self.check.seeds)
        return self.check.resized(math.ceil(seeds) if seeds >= 1.5 else 0)

    def stage_sizes(self, total: float) -> tuple[float, float]:
        """The numbers of runs in the search stage and in the race."""
        rest = total - self.check_plan(total).seeds
        if rest < self.race_from or not self.race_share:
            return rest, 0
        return (1 - self.race_share) * rest, self.race_share * rest


class Auto(Strategy):
    """The config that is called `DEFAULT` is the check's rival, and is never pruned.

    The first cycle tries at least `opening` configs, and all cycles at most `max_configs`. No
    config is pruned within its `grace`, in steps.
    """

    def __init__(
        self,
        sweep: Sweep,
        setup: Setup,
        budget: Budget,
        source: Source,
        settings: AutoSettings,
        grace: Callable[[Candidate], float] = lambda candidate: 0,
        opening: int = 0,
        max_configs: float = math.inf,
    ) -> None:
        super().__init__(sweep, setup, budget)
        self._source, self._settings = source, settings
        self._opening, self._max_configs = opening, max_configs
        # With several tasks, pruning on one would let that one decide.
        rungs = [round(share * setup.steps) for share in settings.rungs if setup.tasks == 1]
        # Algorithms start at different speeds, so each is compared with its own runs.
        pruner = Pruner(rungs, settings.kept_share, fewest_rivals=2)
        self._pruner = RunPruner(
            sweep, pruner, grace, lambda trial: trial.role.algorithm, settings.spares_best_return
        )
        self._leader: Candidate | None = None
        self._ended_runs = defaultdict[Stage, float](float)  # of this look, in full runs
        self._configs = self._consecutive_failures = 0
        for trial in sweep.trials.values():
            self._configs += trial.role.stage == "search" and not trial.role.task
            if trial.role.stage in BUDGETED and trial.id not in sweep.live:
                budget.add(trial)
                self._count(trial)

    def decide(self, trial: Trial) -> Decision:
        if trial.progress < 1 and self.budget.is_exhausted(self.sweep.live.values()):
            return "prune"
        is_behind = self._pruner.is_behind(trial)
        return "prune" if is_behind and trial.role.config_name != DEFAULT else "continue"

    def end(self, trial: Trial, status: Status) -> None:
        super().end(trial, status)
        self._count(trial)

    def _count(self, trial: Trial) -> None:
        if trial.role.look == self.look:
            has_failed = trial.status == "failed"
            self._ended_runs[trial.role.stage] += 1 if has_failed else trial.progress
            self._consecutive_failures = self._consecutive_failures + 1 if has_failed else 0

    def _plan(self) -> Runs:
        roles = [trial.role for trial in self.sweep.trials.values() if trial.role.look == self.look]
        checked = [role.round for role in roles if role.stage == "check" and role.pick]
        if not checked:
            chosen = [role.round for role in roles if role.stage in CHOOSING]
            yield from self._cycles(first_round=max(chosen, default=0))
        yield from self._check(first_round=max(checked, default=0))

    def _cycles(self, first_round: int) -> Runs:
        rounds = 1 + self._settings.race_rounds
        for number in itertools.count(first_round):
            cycle, place = divmod(number, rounds)
            known = runs_before(self.sweep, Moment.of(self.look, "search", number))
            estimates = estimate_configs(Scores(self.sweep), known)
            self._leader = self.candidates[next(iter(estimates))] if estimates else None
            configs = self._configs
            if place:
                yield from self._race(number, estimates, cycle, rounds_left=rounds - place)
            else:
                yield from self._search(number, estimates, cycle)
            while self.sweep.is_running(*CHOOSING):
                yield self._extra_default_run()
            # A cycle beyond the planned ones takes what a raised limit or quicker runs have freed.
            is_extra = cycle and self._share(cycle - 1) == 1
            if is_extra and not place and self._configs == configs and number > first_round:
                return

    def _search(self, number: int, estimates: dict[str, Estimate], cycle: int) -> Runs:
        too_slow = 0  # configs in a row that the time left would not pay for
        for proposed in self._source(estimates):
            if not (candidate := self.candidates.find(proposed)):
                while self.sweep.is_running(*CHOOSING) and not self._has_room(cycle):
                    yield self._extra_default_run()  # a run that is pruned leaves room for another
                in_vain = max(self._consecutive_failures, too_slow)
                if self.sweep.trials and not self._has_room(cycle):
                    return
                if in_vain >= self._settings.max_consecutive_failures:
                    return
                if self.sweep.trials and not self._can_check_after(proposed):
                    too_slow += 1
                    continue
                candidate, too_slow = self.candidates.add(proposed), 0
                self._configs += 1
            elif not self._started_runs(
                candidate.name, "search", 0
            ):  # as one that `explain` has tried
                continue
            yield from self._missing_runs(candidate, "search", 0, round=number)

    def _race(
        self, number: int, estimates: dict[str, Estimate], cycle: int, rounds_left: int
    ) -> Runs:
        moment = Moment.of(self.look, "race", number)
        repeats = {name: 1 + len(self._repeat_numbers(name, "race", moment)) for name in estimates}
        field = [name for name in estimates if repeats[name] < FIRST_REPEAT["check"]]
        begun = [name for name in field if self._started_runs(name, "race", repeats[name])]
        for_search, for_race = self._settings.stage_sizes(self._total())
        if for_race and self._share(cycle) == 1:  # it also takes what the search has left
            for_race += for_search - self._spent("search")
        left = self._share(cycle) * for_race - self._spent("race") + len(begun)
        if not (2 <= left < math.inf and len(field) > 1):
            return
        size = max(int(left / (2 - 2 ** (1 - rounds_left))), 2)
        for name in dict.fromkeys([*begun, *field[:size]]):
            if name in begun or self._can_check_after(self.candidates[name]):
                yield from self._missing_runs(
                    self.candidates[name], "race", repeats[name], round=number
                )

    def _check(self, first_round: int) -> Runs:
        """A pick gets a few seeds beside its rival. The one that is ahead then gets the rest."""
        for number in itertools.count(first_round):
            moment = Moment.of(self.look, "check", number)
            if not (evidence := evidence_for_pick(Scores(self.sweep), moment, is_final=False)):
                return
            pick = evidence.pick
            self._leader = self.candidates[pick]
            is_new = self._checks(pick, moment) == self._checks(pick, self._check_start)
            # Under constraints, one pick after another may have to give way.
            is_last = not (is_new and (self.sweep.constraints or not number))
            rival = next((name for name in evidence.order if name != pick), None)
            if pick != DEFAULT:
                rival = DEFAULT if DEFAULT in self.candidates else None
            seeds = self._seeds_in_check(pick, rival, is_last)
            totals = {name: self._checks(name, self._check_start) + n for name, n in seeds.items()}
            runs = len(self.sweep.trials)
            yield from self._add_missing_seeds("check", totals, round=number, pick=pick)
            yield from self._wait("check")
            if is_last or (len(self.sweep.trials) == runs and number > first_round):
                return

    def _seeds_in_check(self, pick: str, rival: str | None, is_last: bool) -> dict[str, int]:
        """Each config's target number of seeds in this test, once the round has ended."""
        settings = self._settings
        plan = settings.check_plan(self._total())
        if not is_last:
            first = min(max(plan.default_seeds, 2), plan.pick_seeds)
            return {pick: first} | ({rival: plan.default_seeds} if rival else {})
        # It also takes what earlier stages have left, up to twice its usual size.
        size = min(self._spent("check") + self.repeats_left(self._leader), 2 * settings.check.seeds)
        plan = settings.check.resized(int(size))
        if rival != DEFAULT:
            return {pick: plan.seeds}
        return {pick: plan.pick_seeds, DEFAULT: plan.default_seeds}

    def _extra_default_run(self) -> Trial | None:
        """A run of the default config for the check, which waits for no decision."""
        if DEFAULT not in self.candidates or self.repeats_left(self.candidates[DEFAULT]) < 2:
            return None
        seeds = self._settings.check_plan(self._total()).default_seeds
        total = self._checks(DEFAULT, self._check_start) + seeds
        return next(self._add_missing_seeds("check", {DEFAULT: total}), None)

    @property
    def _check_start(self) -> Moment:
        return Moment.of(self.look, "check")

    def _checks(self, name: str, before: Moment) -> int:
        return len(self._repeat_numbers(name, "check", before))

    def _spent(self, *stages: Stage) -> float:
        """Runs spent since the last test. A running one counts in full."""
        live = sum(trial.role.stage in stages for trial in self.sweep.live.values())
        return (live + sum(self._ended_runs[stage] for stage in stages)) / self.setup.tasks

    def _total(self) -> float:
        """Runs available until the next test. Under a time limit, at the leader's speed."""
        return self._spent(*BUDGETED) + max(self.repeats_left(self._leader), 0)

    def _share(self, cycle: int) -> float:
        """The share of each stage that may be spent by the end of that cycle."""
        settings = self._settings
        size = min(settings.stage_sizes(self._total())[0], self._max_configs)
        cycles = max(int(min(size / settings.min_cycle_size, settings.max_cycles)), 1)
        return min((cycle + 1) / cycles, 1)

    def _has_room(self, cycle: int) -> bool:
        """Whether the budget allows one more config."""
        share = 1 if self._configs < self._opening else self._share(cycle)
        size = self._settings.stage_sizes(self._total())[0]
        is_allowed = self._configs < share * self._max_configs
        return is_allowed and self._spent("search") + 1 <= share * size

    def _can_check_after(self, candidate: Candidate) -> bool:
        """Whether the budget covers one more seed of it and then the check."""
        own, of_leader = self.repeats_left(candidate), self.repeats_left(self._leader)
        to_check = self._settings.check_plan(self._total()).seeds - self._spent("check")
        return own >= 1 and (own == math.inf or of_leader * (1 - 1 / own) >= to_check - 1e-9)
