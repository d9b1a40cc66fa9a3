"""Ends a trial at a limit of steps or time, at a target score or on a plateau."""

import math
from collections.abc import Mapping
from typing import Any

from ray.tune import Stopper

from tune_rl.config.dicts import flatten
from tune_rl.config.ranges import positive_steps
from tune_rl.errors import ConfigError
from tune_rl.records.values import is_new_measurement


def stop_when(
    *,
    timesteps: int | None = None,
    score: float | None = None,
    plateau: int | None = None,
    min_gain: float = 0.0,
    seconds: float | None = None,
    iterations: int | None = None,
) -> "StopWhen":
    """Ends a trial as soon as one condition holds.

    `score` and `plateau` go by new measurements, never by a score that a result only repeats.
    A trial that ends before `timesteps` gets the `score_auc` of keeping its last score until then.

    Args:
        timesteps: It has taken that many steps.
        score: Its `score` is at least that.
        plateau: Its `score` has not beaten its best for that many steps, counted from its first
            update.
        min_gain: By how much a score must beat the best, for `plateau`.
        seconds: It has trained for that long.
        iterations: It has reported that often.

    Returns:
        A value for Tune's `stop`.

    Raises:
        ConfigError: There is no condition.
    """
    if all(limit is None for limit in (timesteps, score, plateau, seconds, iterations)):
        raise ConfigError(
            "stop_when needs at least one of timesteps, score, plateau, seconds and iterations."
        )
    if min_gain < 0 or (min_gain and plateau is None):
        raise ConfigError("min_gain: must be at least 0, and takes effect only with plateau.")
    return StopWhen(
        None if timesteps is None else positive_steps("timesteps", timesteps),
        score,
        None if plateau is None else positive_steps("plateau", plateau),
        min_gain,
        seconds,
        iterations,
    )


class StopWhen(Stopper):
    def __init__(
        self,
        timesteps: int | None,
        score: float | None,
        plateau: int | None,
        min_gain: float,
        seconds: float | None,
        iterations: int | None,
    ) -> None:
        self._timesteps = timesteps
        self._score = score
        self._plateau = plateau
        self._min_gain = min_gain
        self._seconds = seconds
        self._iterations = iterations
        self._records: dict[str, tuple[int, float]] = {}  # trial id -> (steps, score) of last gain
        self._unscored_steps: dict[str, int] = {}  # before a trial's first score

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        reason = self.reason(trial_id, result)
        if reason:
            result["stop_reason"] = reason
            self._complete_score_auc(trial_id, result)
        return reason is not None

    def stop_all(self) -> bool:
        return False

    def reason(self, trial_id: str, result: Mapping[str, Any]) -> str | None:
        """Why the trial should stop after this result, if it should."""
        steps = result["timesteps_total"]
        if math.isnan(result.get("score_auc", 0)):
            self._unscored_steps[trial_id] = steps
        is_new = is_new_measurement(result)
        if is_new and self._score is not None and result["score"] >= self._score:
            return f"reached the target score of {self._score:g}"
        if self._timesteps is not None and steps >= self._timesteps:
            return f"reached {self._timesteps:,} steps"
        if self._seconds is not None and result["time_total_s"] >= self._seconds:
            return f"trained for {self._seconds:g} seconds"
        if self._iterations is not None and result["training_iteration"] >= self._iterations:
            return f"trained for {self._iterations:,} iterations"
        if (
            is_new
            and self._plateau is not None
            and self._steps_without_gain(trial_id, result) >= self._plateau
        ):
            return f"no gain for {self._plateau:,} steps"
        return None

    def _complete_score_auc(self, trial_id: str, result: dict[str, Any]) -> None:
        """Extends the last score to the full length, so that stopping early does not lower it."""
        left = (self._timesteps or 0) - result["timesteps_total"]
        if left > 0 and math.isfinite(result.get("score_auc", math.nan)):
            scored = max(result["timesteps_total"] - self._unscored_steps.get(trial_id, 0), 0)
            area = result["score_auc"] * scored + result["score"] * left
            result["score_auc"] = area / (scored + left)

    def _steps_without_gain(self, trial_id: str, result: Mapping[str, Any]) -> int:
        steps, score = int(result["timesteps_total"]), result["score"]
        if not math.isfinite(score) or flatten(result, "/").get("info/num_steps_trained") == 0:
            return 0
        since, best = self._records.get(trial_id, (steps, -math.inf))
        if score > best + self._min_gain or steps < since:  # PBT and restores can rewind a trial
            self._records[trial_id] = (steps, score)
            return 0
        return steps - since
