"""When a trainer evaluates, and what it keeps of its scores from one iteration to the next."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from tune_rl.config.base import AlgorithmConfig

# Under `evaluation_interval: auto`: steps of training for each step of evaluation. An early policy
# changes fast, so a score is renewed sooner, once the run has grown by this share.
_AUTO_STEPS_BETWEEN, _AUTO_MAX_AGE = 5, 0.2


class Clocks(NamedTuple):
    """A trainer's clocks at the end of an iteration, under the keys of its result."""

    timesteps_total: int
    training_iteration: int
    time_total_s: float


class Evaluation(NamedTuple):
    """An entry of `evaluation_schedule`, or else `evaluation_duration` fresh episodes."""

    entry: tuple[int, int] | None = None


class LastEvaluation(NamedTuple):
    timesteps: float  # of training, when it was played
    steps: int  # that it took; 0 if there has been none


def due_evaluation(
    config: AlgorithmConfig, steps_before: int, now: Clocks, last: LastEvaluation
) -> Evaluation | None:
    """It follows from what a checkpoint holds, so a restore repeats and skips nothing."""
    schedule = config.evaluation_schedule
    if any(getattr(now, key) >= limit for key, limit in (config.final_evaluation or {}).items()):
        return Evaluation(schedule[-1] if schedule else None)
    if schedule:
        steps = now.timesteps_total
        reached = [each for each in schedule if steps_before < max(each[0], 1) <= steps]
        return Evaluation(reached[-1]) if reached else None
    interval = config.evaluation_interval
    if not interval:
        return None
    if interval == "auto":
        pause = min(_AUTO_STEPS_BETWEEN * last.steps, _AUTO_MAX_AGE * last.timesteps)
        is_due = not now.timesteps_total - last.timesteps < pause
    else:
        is_due = now.training_iteration % interval == 0
    # The first iteration is always evaluated: schedulers cannot rank a trial with no score.
    return Evaluation() if is_due or not last.steps else None


@dataclasses.dataclass
class ScoreHistory:
    """The fields are among a checkpoint's counters."""

    score_timesteps: float = math.nan
    score_area: float = 0.0
    scored_steps: float = 0.0

    @classmethod
    def from_counters(cls, counters: Mapping[str, Any]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: counters[name] for name in names if name in counters})

    def update(self, score: float, steps_before: int, steps: int, is_new: bool) -> dict[str, float]:
        """Adds an iteration, and returns its `score_timesteps` and `score_auc`."""
        if math.isnan(score):
            self.score_timesteps = math.nan
        else:
            self.score_timesteps = steps if is_new else self.score_timesteps
            self.score_area += score * (steps - steps_before)
            self.scored_steps += steps - steps_before
        auc = self.score_area / self.scored_steps if self.scored_steps else math.nan
        return {"score_timesteps": self.score_timesteps, "score_auc": auc}
