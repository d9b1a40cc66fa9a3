"""Schedules: a value as a function of the environment steps sampled."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from tune_rl.config.fields import ScheduleShape

Points = Sequence[Sequence[Any]]


def schedule_value(
    schedule: ScheduleShape | Mapping[str, Any] | Points | None, base: float, step: float
) -> float:
    """The value at `step`. Points give it outright; a shape scales `base`."""
    if schedule is None:
        return base
    if isinstance(schedule, ScheduleShape):
        return base * _scale(schedule, step)
    if isinstance(schedule, Mapping):
        return base * _scale(ScheduleShape.model_validate(schedule), step)
    if step <= schedule[0][0]:
        return float(schedule[0][1])
    for (start, start_value), (end, end_value) in pairwise(schedule):
        if step < end:
            return anneal(start_value, end_value, step - start, end - start)
    return float(schedule[-1][1])


def rate_with_peak(schedule: ScheduleShape | Points | None, peak: float, step: float) -> float:
    """A second rate under the same schedule. Points are scaled so that their highest is `peak`."""
    if schedule is None or isinstance(schedule, ScheduleShape):
        return schedule_value(schedule, peak, step)
    highest: float = max(value for _, value in schedule)
    return highest and peak * schedule_value(schedule, peak, step) / highest


def anneal(start: float, end: float, step: float, steps: float) -> float:
    """Linear from `start` at step 0 to `end` at `steps`, and `end` from then on."""
    return end if step >= steps else start + (end - start) * step / steps


def _scale(schedule: ScheduleShape, step: float) -> float:
    warmup = schedule.warmup_fraction * schedule.steps
    if step < warmup:
        return step / warmup
    decay_start = max(warmup, (1 - schedule.decay_fraction) * schedule.steps)
    if step < decay_start:
        return 1.0
    progress = min((step - decay_start) / (schedule.steps - decay_start), 1.0)
    final = schedule.final_scale
    match schedule.shape:
        case "constant":
            return 1.0
        case "linear":
            return anneal(1.0, final, progress, 1.0)
        case "cosine":
            return final + (1 - final) * (1 + math.cos(math.pi * progress)) / 2
        case "exponential":
            return math.pow(final, progress)
        case "step":
            return math.pow(final, math.floor(3 * progress) / 3)
