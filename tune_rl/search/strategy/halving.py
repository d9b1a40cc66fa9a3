"""The search for the best policy: successive halving (Jamieson and Talwalkar 2016) of long runs.

All runs of a stage pause at its end, and the better half goes on from their checkpoints. The rate
stays constant until a branch anneals it, so a larger budget can go on from before that branch.
No run copies another: where standing still earns the most early on, copies would all stand still.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from tune_rl.records.checkpoints import checkpoint_metric
from tune_rl.records.checks import latest_rise
from tune_rl.records.constraints import excess
from tune_rl.records.estimates import RETURNS
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.roles import CHOOSING, DEFAULT, TASK_KEYS, Candidate, Role, Values
from tune_rl.records.standings import merit
from tune_rl.search.strategy.base import Decision, Runs, Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.stats import score_unit


class Stage(NamedTuple):
    share: float  # of the budget
    runs: int
    runs_per_slot: int  # under a time limit, where an idle core would be wasted


STAGES = (
    Stage(0.2, 8, 4),
    Stage(0.2, 4, 2),
    Stage(0.25, 2, 1),
    Stage(0.14, 1, 1),
    Stage(0.21, 1, 1),
)
HOLD, ANNEAL = 3, 4  # their places in `STAGES`. Each later budget repeats these two.


@dataclass(frozen=True)
class HalvingSettings:
    width: int = 1  # times as many runs in each stage
    min_steps: int = 5000  # before a run is dropped. A small budget leaves out the first stages.
    min_episodes: int = 5  # likewise, at the time limit's length
    rise_weight: float = 2  # of the training return's latest rise, beside the score
    final_scale: float = 0.02  # of the rate. Above 0, so that `extend` still learns.
    max_configs: int = 16  # further runs repeat these on new seeds
    evaluation_share: float = 0.04  # of a run's steps, at a stage's end. Half as much midway.
    max_evaluation_steps: int = 25_000
    start_s: float = 0.4  # to restore a run, and to save it
    process_s: float = 3  # Tune keeps one process between stages, and starts the others anew
    min_anneal_time: float = 0.25  # of a time limit. With less left, it anneals at once.
    closing_s: float = 5  # for best/, the trackers and Ray

    def evaluation_steps(self, steps: float, episode_steps: int = 0) -> int:
        """An evaluation ends with a whole episode, which may take up to `episode_steps`."""
        share = math.ceil(min(self.evaluation_share * steps, self.max_evaluation_steps))
        return max(share, episode_steps)

    def closing_steps(self, total_steps: float, episode_steps: int) -> int:
        """The steps for the shipped policy's score and its checks."""
        return 2 * self.evaluation_steps(total_steps / 2, episode_steps)

    def first_stage(self, total_steps: float, episode_steps: int = 0, slots: int = 0) -> int:
        least = max(self.min_steps, self.min_episodes * episode_steps)
        fitting = (n for n in range(HOLD) if total_steps * self.run_shares(n, slots)[0] >= least)
        return next(fitting, HOLD)

    def size(self, stage: int, slots: int = 0) -> int:
        """How many runs a stage has. `slots` is 0 without a time limit."""
        return max(self.width * STAGES[stage].runs, STAGES[stage].runs_per_slot * slots)

    def run_shares(self, first: int, slots: int = 0) -> list[float]:
        """Of the budget, for one run in each stage from `first` on."""
        total = sum(stage.share for stage in STAGES[first:])
        return [STAGES[n].share / total / self.size(n, slots) for n in range(first, len(STAGES))]


def annealed(start: int, steps: int, final_scale: float) -> Values:
    """A schedule that holds the rate until `start`."""
    schedule = {"shape": "linear", "final_scale": final_scale, "decay_fraction": 1 - start / steps}
    return {f"lr_schedule.{key}": value for key, value in schedule.items()}


class Pace(NamedTuple):
    """What is known before any run, for a time limit."""

    slots: Callable[[], int]  # how many runs go on at once
    playing_s: float  # for a step of evaluation
    training_s: float  # for a typical step of training

    @classmethod
    def of(cls, slots: Callable[[], int], simulator_s: float) -> Self:
        """The rest of a step's time is that of small built-in networks."""
        return cls(slots, simulator_s + 15e-6, simulator_s + 50e-6)


class Halving(Strategy):
    """A role's `round` counts the stages. Its `steps` and `seconds` say where it stops next."""

    def __init__(
        self,
        sweep: Sweep,
        setup: Setup,
        budget: Budget,
        candidates: Iterable[Candidate],
        pace: Pace,
        episode_steps: int = 0,
        settings: HalvingSettings | None = None,
        anneals: bool = True,
    ) -> None:
        """Without `anneals`, the runs keep the schedules of their configs."""
        super().__init__(sweep, setup, budget)
        self._proposed, self._pace, self._episode_steps = candidates, pace, episode_steps
        self._settings, self._anneals = settings or HalvingSettings(), anneals
        self._was_concluded = sweep.is_concluded
        for trial in self._runs():
            if trial.id not in sweep.live:
                budget.add(trial)

    def decide(self, trial: Trial) -> Decision:
        is_due = trial.role.is_due(trial.timesteps, trial.last("time_total_s"))
        return "pause" if is_due and trial.role.stage == "halving" else "continue"

    def _runs(self, round: int | None = None) -> list[Trial]:
        runs = (trial for trial in self.sweep.trials.values() if trial.role.stage in CHOOSING)
        return [trial for trial in runs if round in (None, trial.role.round)]

    def _plan(self) -> Runs:
        self._core_seconds_at_start = self._core_seconds()
        total = min(self.budget.steps, self._core_seconds_at_start / self._pace.training_s)
        first = self._settings.first_stage(total, self._episode_steps, self._slots())
        number = max((trial.role.round for trial in self._runs()), default=first)
        if stage_of(number) == ANNEAL and self._was_concluded and not self.sweep.live:
            number += 1  # the budget is a new one
        while True:
            stage = stage_of(number)
            if stage == ANNEAL:
                yield from self._anneal(number)
            elif number == min((trial.role.round for trial in self._runs()), default=number):
                yield from self._start(number)
            else:
                yield from self._promote(number)
            yield from self._finish_stage(number)
            if stage == ANNEAL:
                return
            is_solved = number < HOLD and ceiling(self.sweep) is not None
            number += ANNEAL - stage if is_solved or self._is_late() else 1

    def _is_late(self) -> bool:
        """Whether runs have overrun, as on a busy machine, and the best so far must anneal now."""
        least = self._settings.min_anneal_time * self._core_seconds_at_start
        return self._core_seconds() < least and bool(self._ranked())

    def _finish_stage(self, number: int) -> Runs:
        return self._wait(*CHOOSING)

    def _start(self, number: int) -> Runs:
        """A run that fails makes room for the next, as often as the stage has runs."""
        size, most = self._settings.size(number, self._slots()), self._settings.max_configs
        configs = list(itertools.islice(self._proposed, most))
        seeds = ((each, repeat) for repeat in itertools.count() for each in configs)
        for proposed, repeat in itertools.islice(seeds, 2 * size):
            while (healthy := self._count_not_failed(number)) >= size and self.sweep.live:
                yield None
            if healthy >= size or self._is_late():
                return
            candidate = self.candidates.add(proposed)
            limits = self._limits(number, None, waiting=size - healthy)
            yield from self._missing_runs(candidate, "halving", repeat, round=number, **limits)

    def _count_not_failed(self, number: int) -> int:
        return sum(trial.status != "failed" for trial in self._runs(number))

    def _promote(self, number: int) -> Runs:
        size = self._settings.size(stage_of(number), self._slots())
        ranked = [trial for trial in self._ranked() if trial.role.round < number]
        chosen = ranked[: max(size - len(self._runs(number)), 0)]
        # Until the last choice, the default config is what one long run would have been.
        default = next((trial for trial in ranked if trial.id == DEFAULT), None)
        if chosen and default and default not in chosen and number < HOLD:
            chosen[-1] = default
        for place, trial in enumerate(chosen):
            if self._is_late():
                return
            limits = self._limits(number, trial, waiting=len(chosen) - place)
            trial.role = replace(trial.role, round=number, **limits)
            yield trial

    def _anneal(self, number: int) -> Runs:
        begun = {trial.role.parent[0] for trial in self._runs(number) if trial.role.parent}
        ranked = [trial for trial in self._ranked() if trial.id not in begun]
        chosen = ranked[: max(self._settings.size(ANNEAL, self._slots()) - len(begun), 0)]
        for place, trunk in enumerate(chosen):
            limits = self._limits(number, trunk, waiting=len(chosen) - place)
            if has_stopped_early(self.sweep, number):
                limits["steps"] = min(limits["steps"], math.ceil(1.25 * ranked[0].timesteps))
            again = (number - ANNEAL) // 2
            name, start = f"{trunk.id}-annealed{again + 1 if again else ''}", trunk.timesteps
            schedule = annealed(start, limits["steps"], self._settings.final_scale)
            values = trunk.role.values | (schedule if self._anneals else {})
            candidate = Candidate(name, trunk.candidate.algorithm, values)
            fields = limits | {"parent": (trunk.id, start), "seed": trunk.role.seed}
            yield Trial(
                name, Role.of(candidate, stage="anneal", round=number, look=self.look, **fields)
            )

    def _ranked(self) -> list[Trial]:
        """The paused runs, best first. Dropped ones come last, in case all the others fail."""
        sweep, metric = self.sweep, checkpoint_metric(self.sweep.metric)
        paused = [trial for trial in self._runs() if trial.status == "paused"]
        scores = {trial: merit(trial.last(metric), sweep.mode) for trial in paused}
        latest = max((trial.role.round for trial in paused), default=0)
        rivals = [scores[trial] for trial in paused if trial.role.round == latest]
        # In raw units, a run that began very badly rises by more than all the scores differ.
        # Where all tie, as before a sparse task is solved, the training return itself decides.
        limit = score_unit(sorted(filter(math.isfinite, rivals))) if len(set(rivals)) > 1 else 0
        is_a_return = metric in RETURNS and sweep.mode == "max"

        def place(trial: Trial) -> tuple[float, ...]:
            last = trial.results[-1]
            has_own_task = any(key.partition(".")[0] in TASK_KEYS for key in trial.role.values)
            rise = latest_rise(last) if is_a_return and not has_own_task else 0
            promise = scores[trial] + self._settings.rise_weight * min(max(rise, -limit), limit)
            returned = merit(last.value("episode_reward_mean"), "max")
            return -trial.role.round, excess(sweep.constraints, [last.metrics]), -promise, -returned

        return sorted(paused, key=place)

    def _slots(self) -> int:
        return self._pace.slots() if self.budget.is_timed else 0

    def _evaluation_steps(self, run_steps: float) -> int:
        return self._settings.evaluation_steps(run_steps, self._episode_steps)

    @functools.cached_property
    def _deadline(self) -> float:
        """The time by which the runs must end, leaving room for the final evaluation."""
        pace, left = self._pace, self.budget.deadline - self.budget.clock()
        total_steps = self.sweep.steps_spent + left * self._slots() / pace.training_s
        steps = self._settings.closing_steps(total_steps, self._episode_steps)
        closing = self._settings.closing_s + steps * pace.playing_s
        return self.budget.deadline - min(closing, left / 3)

    def _core_seconds(self) -> float:
        """The seconds that are left for runs, summed over all slots."""
        if not self.budget.is_timed:
            return math.inf
        return max(self._deadline - self.budget.clock(), 0) * self._slots()

    def _limits(self, number: int, trial: Trial | None, waiting: int) -> dict[str, Any]:
        """The fields of a role that say where its run stops next."""
        steps, seconds = self._allowance(stage_of(number), trial, waiting)
        done = trial.timesteps if trial else 0
        training = max(int(steps - 1.5 * self._evaluation_steps(done + steps)), int(steps / 2), 1)
        return {"start": done, "steps": done + training, "seconds": seconds}

    def _allowance(
        self, stage: int, trial: Trial | None, waiting: int
    ) -> tuple[float, float | None]:
        """A run's steps in a stage, evaluation included, and the time on its clock at their end.

        All later runs share what earlier ones overshot or left.
        """
        settings, slots = self._settings, self._slots()
        first = settings.run_shares(stage, slots)[0]
        share = first / (1 - first * (settings.size(stage, slots) - waiting))
        steps = share * self._steps_left()
        if not self.budget.is_timed:
            return steps, None
        left = self._core_seconds()
        promised = sum(map(self._seconds_to_go, self.sweep.live.values()))
        starts = waiting + sum(settings.size(n, slots) for n in range(stage + 1, len(STAGES)))
        waits = (len(STAGES) - stage) * slots if slots > 1 else 0
        promised += min(starts * settings.start_s + waits * settings.process_s, left / 2)
        seconds = max(min(share * (left - promised), left / slots), 0)
        # An anneal has to reach its end. The other runs are to stop by the clock.
        step_s = self._seconds_a_step(trial) if trial else self._pace.playing_s
        steps = min(steps, seconds / step_s * (1 if stage == ANNEAL else 1.5))
        return steps, (trial.last("time_total_s") if trial else 0) + seconds

    def _seconds_a_step(self, trial: Trial) -> float:
        """The run's seconds per step, over its last quarter, since batches may have grown."""
        late = [each for each in trial.results if each.timesteps >= 0.75 * trial.timesteps]
        before = late[0].previous
        seconds = late[-1].value("time_total_s") - (before.value("time_total_s") if before else 0)
        steps = late[-1].timesteps - (before.timesteps if before else 0)
        return seconds / steps

    def _seconds_to_go(self, trial: Trial) -> float:
        """The seconds that the run has left. A branch's clock starts from its parent's."""
        parent = trial.role.parent
        timed = self.sweep.trials[parent[0]] if parent and not trial.results else trial
        used = timed.last("time_total_s") if timed.results else 0
        return max((trial.role.seconds or 0) - used, 0)

    def _steps_left(self) -> float:
        left = self.budget.steps - self.budget.steps_spent(self.sweep.live.values())
        overshoot = self.setup.steps / 10  # a run ends with a whole iteration
        closing = self._settings.closing_steps(self.budget.steps, self._episode_steps)
        return max(left - self._promised_steps() - overshoot - closing, 0)

    def _promised_steps(self) -> float:
        """The steps that the running trials will still take."""
        promised = 0
        for trial in self.sweep.live.values():
            start, steps = max(trial.timesteps, trial.role.start), trial.role.steps or 0
            promised += max(steps - start, 0) + self._settings.evaluation_steps(steps)
        return promised


def stage_of(round: int) -> int:
    return round if round <= ANNEAL else HOLD + (round - HOLD) % 2


def has_stopped_early(sweep: Sweep, round: int) -> bool:
    """Whether the anneal of that round came before its turn, at a `ceiling`."""
    rounds = {trial.role.round for trial in sweep.trials.values() if trial.role.stage == "halving"}
    return round == ANNEAL and HOLD not in rounds and ceiling(sweep) is not None


def ceiling(sweep: Sweep) -> float | None:
    """The score that two runs have learned to earn in every episode, if no episode earned more.

    Their episodes must also last as long as any. A tie on short ones may be at a prize near by.
    """
    if sweep.metric != "score" or sweep.mode != "max" or sweep.constraints:
        return None
    runs = [run for run in sweep.trials.values() if run.role.stage == "halving" and run.results]
    results = [result for run in runs for result in run.results]

    def seen(*keys: str) -> list[float]:
        return [each.value(key) for each in results for key in keys if each.measures(key)]

    highest = max(seen("score", "episode_reward_max"), default=0)
    longest = max(seen("episode_len_mean", "evaluation/episode_len_mean"), default=0)
    solved = [
        run
        for run in runs
        if math.isclose(run.last("score"), highest)
        and math.isclose(run.last("evaluation/episode_len_mean"), longest)
    ]
    has_learned = min(seen("episode_reward_mean"), default=highest) < highest
    return highest if len(solved) > 1 and has_learned and highest > 0 else None
