"""The factors of a config's learning rate, its schedule and its run length."""

import functools
import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from tune_rl.config.dicts import MISSING
from tune_rl.config.fields import ScheduleShape
from tune_rl.config.stretching import stretched_section
from tune_rl.records.roles import Values
from tune_rl.records.values import number
from tune_rl.schedules import schedule_value
from tune_rl.search.space.changing import BaseConfig, is_flat, late_decay
from tune_rl.search.strategy.changes import Change, Factor, Priority

_WARM_UP, _MAX_WARM_UP = 0.05, 0.5  # shares of the schedule
_RATIOS = {
    "a third of it": (1 / 3, Priority.FIRST),
    "three times it": (3, Priority.SECOND),
    "a ninth of it": (1 / 9, Priority.THIRD),
    "nine times it": (9, Priority.LAST),
}


def rate_factors(kept: BaseConfig) -> Iterator[Factor]:
    peak, changes = _peak(kept), []
    for words, (ratio, priority) in _RATIOS.items():
        apply = kept.changing(functools.partial(_with_rate, ratio))
        label = f"{words} ({number(ratio * peak)})"
        changes.append(Change(label, ratio * peak, apply, priority, log_rate=math.log(ratio)))
    yield Factor("lr", peak, changes)


def _with_rate(ratio: float, kept: BaseConfig) -> Values:
    schedule = kept.in_force("lr_schedule")
    if isinstance(schedule, list):
        values = kept.values | {"lr_schedule": [[step, ratio * rate] for step, rate in schedule]}
    else:
        values = kept.values | {"lr": ratio * _peak(kept)}
    if mutations := kept.in_force("config_schedule"):
        values["config_schedule"] = [
            [step, changes | ({"lr": ratio * changes["lr"]} if "lr" in changes else {})]
            for step, changes in mutations
        ]
    return values


def schedule_factors(kept: BaseConfig) -> Iterator[Factor]:
    changes = []
    for label, schedule, priority in _schedules(kept):
        # With every key, so that none is left over from a schedule in the sweep's fixed config.
        whole = schedule and ScheduleShape.model_validate(schedule).to_dict()
        apply = kept.changing(functools.partial(_with_schedule, whole))
        ratio = _mean_scale(kept, whole) / _mean_scale(kept, kept.in_force("lr_schedule"))
        changes.append(Change(label, whole, apply, priority, log_rate=math.log(ratio)))
    current = kept.in_force("config_schedule" if kept.is_mutated("lr") else "lr_schedule")
    yield Factor("lr_schedule", current, changes)


def _schedules(kept: BaseConfig) -> Iterator[tuple[str, Any, Priority]]:
    schedule, steps = kept.in_force("lr_schedule"), kept.search.steps
    is_shape = isinstance(schedule, dict) and not is_flat(schedule)
    if not is_flat(schedule) or kept.is_mutated("lr"):
        yield "a constant rate", None, Priority.FIRST
    if not (is_shape and schedule["decay_fraction"] == 1):
        yield "a linear decay", {"steps": steps, "final_scale": 0.01}, Priority.FIRST
    if not (is_shape and schedule["decay_fraction"] < 1):
        yield "a late linear decay", late_decay(steps), Priority.THIRD
    decay = schedule if is_shape else {"steps": steps, "final_scale": 0.01}
    for label, shape in {"a cosine decay": "cosine", "an exponential decay": "exponential"}.items():
        if decay.get("shape") != shape:
            other = {"shape": shape, "final_scale": max(decay["final_scale"], 0.01)}
            is_late = decay.get("decay_fraction", 1) < 1
            yield f"a late {shape} decay" if is_late else label, decay | other, Priority.LAST
    if not isinstance(schedule, list):
        schedule = schedule or {"steps": steps, "shape": "constant"}
        if schedule.get("warmup_fraction"):
            yield "no warm-up", schedule | {"warmup_fraction": 0.0}, Priority.LAST
        else:
            fraction = _warm_up(kept, schedule["steps"])
            yield "a warm-up", schedule | {"warmup_fraction": fraction}, Priority.LAST


def _with_schedule(schedule: Any, kept: BaseConfig) -> Values:
    return kept.with_values({"lr": _peak(kept), "lr_schedule": schedule})


def _mean_scale(kept: BaseConfig, schedule: Any) -> float:
    """The mean rate over the run, as a share of its peak."""
    peak = _peak(kept) or 1.0
    shape = ScheduleShape.model_validate(schedule) if isinstance(schedule, dict) else schedule
    steps = ((part + 0.5) / 100 * kept.search.steps for part in range(100))
    return fmean(schedule_value(shape, peak, step) for step in steps) / peak or 1.0


def length_factors(kept: BaseConfig) -> Iterator[Factor]:
    steps, half = kept.search.steps, max(kept.search.steps // 2, 1)

    def halved(now: BaseConfig) -> Values:
        schedule = {"lr_schedule": now.in_force("lr_schedule")}
        return now.with_values(stretched_section(schedule, half / steps))

    change = Change("half the steps", half, kept.changing(halved), Priority.LAST, steps=half)
    yield Factor("timesteps", steps, [change])


def _warm_up(kept: BaseConfig, steps: int) -> float:
    """Twice as long as the wait for the first update, in a short run. Less would change nothing."""
    first_update = kept.in_force("learning_starts")
    if first_update is MISSING:
        first_update = kept.in_force("train_batch_size")
    return float(min(max(_WARM_UP, 2 * first_update / steps), _MAX_WARM_UP))


def _peak(kept: BaseConfig) -> float:
    schedule = kept.in_force("lr_schedule")
    rates = [rate for _, rate in schedule] if isinstance(schedule, list) else [kept.in_force("lr")]
    return float(max(rates))
