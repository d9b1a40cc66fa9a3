"""The new limits that `resume` can give a sweep."""

import math
from collections.abc import Collection
from typing import Any

from tune_rl.errors import ConfigError
from tune_rl.records.history import Sweep
from tune_rl.records.roles import BUDGETED
from tune_rl.search.strategy.auto import AutoSettings
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import MAX_TRIALS


def with_limits(plan: Plan, changes: dict[str, Any], past: Sweep) -> Plan:
    settings = plan.settings
    if plan.long_run:
        return _for_a_better_policy(plan, changes, past)
    if "total_timesteps" in changes:
        raise ConfigError("total_timesteps: this sweep's runs have a fixed length. Raise budget.")
    new_totals = [key for key in ("budget", "trials") if key in changes]
    for key in new_totals:
        if changes[key] < (getattr(settings, key) or 0):
            raise ConfigError(f"{key}: is the new total, and it is {getattr(settings, key):g} now.")
    spent = _steps_spent(past, BUDGETED) / settings.timesteps
    if changes.get("budget", math.inf) < spent:
        raise ConfigError(f"budget: is the new total, and {spent:.1f} runs have been spent.")
    searched = [trial for trial in past.trials.values() if trial.role.stage == "search"]
    tried = len({trial.role.config_name for trial in searched})
    if not settings.is_auto:
        tried = math.ceil(len(searched) / settings.grid_size)
    if changes.get("trials", math.inf) < tried:
        raise ConfigError("trials: is the new total, and more configs than that have been tried.")
    if "trials" in changes and settings.scheduler.is_population:
        raise ConfigError(f"trials: {settings.scheduler.type}'s population cannot grow.")
    # The limit that is given replaces the other, which would stop the search where it is.
    dropped: dict[str, Any] = {"budget": None, "trials": None} if new_totals else {}
    races = settings.is_auto and (settings.budget or not settings.trials)
    if races and "trials" in changes:  # with no budget, it would lose its race and its check
        dropped["budget"] = _budget_for(changes["trials"] - tried, plan, past)
    return plan.updated(**dropped | changes)


def _for_a_better_policy(plan: Plan, changes: dict[str, Any], past: Sweep) -> Plan:
    """The limits that are given replace both, since the other would stop it where it is."""
    if "trials" in changes:
        raise ConfigError(
            "trials: this search sizes itself. Raise total_timesteps or time_budget_s."
        )
    if "budget" in changes and "total_timesteps" in changes:
        raise ConfigError("budget: is the total in other units. Give only total_timesteps.")
    runs = [trial for trial in past.trials.values() if trial.role.stage == "halving"]
    if runs and all(trial.has_ended for trial in runs):
        raise ConfigError("No run of this search can go on. Give it to a new one as --start-from.")
    total = changes.get("total_timesteps")
    if "budget" in changes:
        total = round(changes["budget"] * plan.settings.timesteps)
    seconds = changes.get("time_budget_s")
    updated = plan.updated(total_timesteps=total, time_budget_s=seconds)
    now = plan.settings.total_timesteps or _steps_spent(past, BUDGETED)
    if total and total < now:
        raise ConfigError(f"total_timesteps: is the new total, and it is {now:,} now.")
    return updated


def _budget_for(more_configs: int, plan: Plan, past: Sweep) -> float:
    """A budget under which `auto` tries that many more configs, and then races and checks anew."""
    settings = plan.settings
    if settings.budget and not more_configs:
        return settings.budget
    sizes = (size for size in range(1, MAX_TRIALS) if _has_room(size, more_configs))
    steps = next(sizes, MAX_TRIALS) * plan.run_cost * len(plan.tasks) + _steps_spent(past, BUDGETED)
    return min(max(settings.budget or 0, math.ceil(steps / settings.timesteps) + 1), MAX_TRIALS)


def _has_room(size: int, configs: int) -> bool:
    return AutoSettings().stage_sizes(size)[0] >= configs + 1


def _steps_spent(past: Sweep, stages: Collection[str]) -> int:
    return sum(trial.steps_spent for trial in past.trials.values() if trial.role.stage in stages)
