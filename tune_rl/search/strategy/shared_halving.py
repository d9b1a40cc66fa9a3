"""Halving over a shared replay, in which every run learns from the steps of all.

A run's `timesteps` count the shared steps that it has learned from. In a stage, each run first
acts for its share of the steps. Then each catches up with the others' steps, and is evaluated.
No run waits for another, so any number of cores will do.
"""

from dataclasses import dataclass, replace
from typing import Any

from tune_rl.records.history import Trial
from tune_rl.records.roles import CHOOSING
from tune_rl.search.strategy.base import Decision, Runs
from tune_rl.search.strategy.halving import ANNEAL, HOLD, STAGES, Halving, HalvingSettings, stage_of


@dataclass(frozen=True)
class SharedSettings(HalvingSettings):
    width: int = 2  # since a further run costs no steps but those of its evaluation
    min_steps: int = 1500
    rise_weight: float = 0  # a run's own episodes are few, and depend on when its turn came
    evaluation_share: float = 0.02
    max_episodes_share: float = 1 / 3  # of the budget, if each evaluation is one whole episode

    def first_stage(self, total_steps: float, episode_steps: int = 0, slots: int = 0) -> int:
        def fits(first: int) -> bool:
            steps = total_steps * self.run_shares(first, slots)[0] * self.size(first, slots)
            episodes = self.evaluations(first, slots) * episode_steps
            return steps >= self.min_steps and episodes <= self.max_episodes_share * total_steps

        return next(filter(fits, range(HOLD)), HOLD)

    def evaluations(self, first: int, slots: int = 0) -> int:
        """With two for the policy's own score and its checks."""
        return sum(self.size(stage, slots) for stage in range(first, len(STAGES))) + 2

    def training_steps(self, total_steps: float, episode_steps: int) -> int:
        """About how many of the total go into the replay."""
        first, reached, spent = self.first_stage(total_steps, episode_steps), 0.0, 0
        for stage, share in enumerate(self.run_shares(first), first):
            reached += share * self.size(stage) * total_steps
            spent += self.size(stage) * self.evaluation_steps(reached, episode_steps)
        return round(total_steps - spent - self.closing_steps(total_steps, episode_steps))


class SharedHalving(Halving):
    def decide(self, trial: Trial) -> Decision:
        quota = trial.role.acting_steps
        return "pause" if quota and _acted(trial) >= quota else super().decide(trial)

    def _finish_stage(self, number: int) -> Runs:
        yield from self._wait(*CHOOSING)
        # One that catches up never acts, but the last to have acted takes one more round.
        runs = self._runs(number)
        steps = next((run.role.steps for run in runs if not run.role.acting_steps), self._newest())
        for trial in runs:
            if trial.status == "paused" and trial.role.acting_steps and not self._is_late():
                trial.role = replace(
                    trial.role, start=trial.timesteps, steps=steps, acting_steps=None, seconds=None
                )
                yield trial
        yield from self._wait(*CHOOSING)

    def _newest(self) -> int:
        """The steps in the replay. The run that added the last of them has learned from all."""
        return max((trial.timesteps for trial in self._runs()), default=0)

    def _limits(self, number: int, trial: Trial | None, waiting: int) -> dict[str, Any]:
        stage, newest = stage_of(number), self._newest()
        steps, seconds = self._allowance(stage, trial, waiting)
        limits = {"start": trial.timesteps if trial else 0, "seconds": seconds}
        size = self._settings.size(stage, self._slots())
        evaluation = self._evaluation_steps(newest + waiting * steps)
        steps = max(int(steps - evaluation), int(steps / 2), 1)
        if stage != ANNEAL:
            quota = (_acted(trial) if trial else 0) + steps
            beyond_stage = newest + 2 * size * steps
            return limits | {"steps": beyond_stage, "acting_steps": quota}
        # All anneals act until they reach one end, to which their rates fall.
        ends = (run.role.steps for run in self._runs(number))
        return limits | {"steps": next(ends, newest + size * steps), "acting_steps": None}

    def _promised_steps(self) -> float:
        unscored = [run for run in self._runs() if run.role.acting_steps and not run.has_ended]
        to_act = (max((run.role.acting_steps or 0) - _acted(run), 0) for run in unscored)
        acting = sum(to_act)
        return acting + len(unscored) * self._evaluation_steps(self._newest() + acting)

    def _seconds_a_step(self, trial: Trial) -> float:
        """With all the learning that a step has brought so far, so it errs on the long side."""
        runs = (run for run in self._runs() if run.results and run.role.stage == "halving")
        return sum(run.last("time_total_s") for run in runs) / self._newest()


def _acted(trial: Trial) -> int:
    return trial.steps_spent - trial.evaluation_steps
