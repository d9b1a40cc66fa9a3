"""The changes that tell which learning rate and which schedule matter."""

from collections.abc import Iterator
from typing import Any

from tune_rl.config.dicts import MISSING
from tune_rl.config.fields import ScheduleShape
from tune_rl.search.space.changing import FORK, Kept, is_flat, late_decay
from tune_rl.search.strategy.changes import Change, Trunk

_WARM_UP, _LONGEST_WARM_UP = 0.05, 0.5  # shares of the schedule
_LATE_SHAPES = ("linear", "cosine", "exponential")


def rate_changes(kept: Kept) -> Iterator[Change]:
    schedule, peak = kept.in_force("lr_schedule"), _peak(kept)
    for label, factor in {"a third of it": 1 / 3, "three times it": 3}.items():
        values = kept.values | {"lr": factor * peak}
        if isinstance(schedule, list):
            points = [[step, factor * rate] for step, rate in schedule]
            values = kept.values | {"lr_schedule": points}
        if mutations := kept.in_force("config_schedule"):
            values["config_schedule"] = [
                [step, changes | ({"lr": factor * changes["lr"]} if "lr" in changes else {})]
                for step, changes in mutations
            ]
        yield Change("lr", label, peak, factor * peak, values)


def schedule_changes(kept: Kept) -> Iterator[Change]:
    """The late decays are branches of the run with a constant rate."""
    schedule, steps = kept.in_force("lr_schedule"), kept.search.steps
    trunk = kept.values
    if not _is_constant(kept):
        yield (constant := _change(kept, "a constant rate", None))
        trunk = constant.values
    for shape in _LATE_SHAPES:
        branch = Trunk(trunk, round(FORK * steps))
        yield _change(kept, f"a late {shape} decay", late_decay(steps, shape), branch)
    if is_flat(schedule) or isinstance(schedule, list):
        yield _change(kept, "a cosine decay", {"steps": steps, "shape": "cosine"})
    else:
        label, shape = "a cosine decay", "cosine"
        if schedule["shape"] in ("linear", "cosine"):  # which are much alike
            label, shape = "an exponential decay", "exponential"
        other = {"shape": shape, "final_scale": max(schedule["final_scale"], 0.01)}
        yield _change(kept, label, schedule | other)
    if not isinstance(schedule, list):
        schedule = schedule or {"steps": steps, "shape": "constant"}
        if schedule.get("warmup_fraction"):
            yield _change(kept, "no warm-up", schedule | {"warmup_fraction": 0.0})
        else:
            fraction = _warm_up(kept, schedule["steps"])
            yield _change(kept, "a warm-up", schedule | {"warmup_fraction": fraction})


def length_changes(kept: Kept) -> Iterator[Change]:
    """A branch that ends early."""
    steps, half = kept.search.steps, max(kept.search.steps // 2, 1)
    trunk = kept.values if _is_constant(kept) else _change(kept, "", None).values
    values, branch = _change(kept, "", late_decay(half)).values, Trunk(trunk, round(FORK * half))
    yield Change("timesteps", "half the steps", steps, half, values, branch, half)


def _warm_up(kept: Kept, steps: int) -> float:
    """Twice as long as the wait for the first update, in a short run. Less would change nothing."""
    first_update = kept.in_force("learning_starts")
    if first_update is MISSING:
        first_update = kept.in_force("train_batch_size")
    return float(min(max(_WARM_UP, 2 * first_update / steps), _LONGEST_WARM_UP))


def _peak(kept: Kept) -> float:
    schedule = kept.in_force("lr_schedule")
    rates = [rate for _, rate in schedule] if isinstance(schedule, list) else [kept.in_force("lr")]
    return float(max(rates))


def _is_constant(kept: Kept) -> bool:
    return is_flat(kept.in_force("lr_schedule")) and not kept.is_mutated("lr")


def _change(kept: Kept, label: str, schedule: Any, trunk: Trunk | None = None) -> Change:
    # With every key, so that none is left over from a schedule in the sweep's fixed config.
    whole = schedule and ScheduleShape.model_validate(schedule).to_dict()
    values = kept.with_values({"lr": _peak(kept), "lr_schedule": whole})
    current = kept.in_force("config_schedule" if kept.is_mutated("lr") else "lr_schedule")
    return Change("lr_schedule", label, current, whole, values, trunk)
