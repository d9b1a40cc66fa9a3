"""Decides whether the automatic search chooses its run length, and sizes its plan if it does."""

import math
from dataclasses import replace
from typing import Any

from tune_rl.config.dicts import flatten
from tune_rl.errors import ConfigError
from tune_rl.search.space.fitting import has_grids
from tune_rl.search.space.long_runs import LongRun
from tune_rl.search.space.priors import search_prior_of
from tune_rl.search.strategy.auto import DEFAULT_BUDGET
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.planning import has_function
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import StopSettings, SweepSettings

_USUAL_TIMESTEPS = SweepSettings.model_fields["timesteps"].default


def chooses_run_length(given: SweepSettings, has_timesteps: bool) -> bool:
    """Raises `ConfigError` if it has `total_timesteps`, and cannot."""
    obstacle = _obstacle(given, has_timesteps)
    if obstacle and given.total_timesteps:
        raise ConfigError(
            f"total_timesteps: is for a search that chooses its own run length, but {obstacle}. "
            "Give timesteps and a budget instead."
        )
    return not obstacle


def _obstacle(given: SweepSettings, has_timesteps: bool) -> str | None:
    if has_timesteps or given.budget or given.trials:
        return f"{'timesteps' if has_timesteps else 'budget' if given.budget else 'trials'} is set"
    if not given.is_auto:
        return f"the searcher is {given.searcher}"
    if has_function(given):
        return "a training function is told its length at the start"
    if len(given.tasks) > 1 or given.config.get("num_seeds", 1) != 1:
        return "a policy is for one task and one seed"
    if given.stop != StopSettings.model_construct():
        return "stop is set"
    return (key := own_schedule(given)) and f"{key} needs a length"


def own_schedule(given: SweepSettings) -> str | None:
    """The first key of a schedule that the user has fixed or searches."""
    keys = [*flatten(given.config), *given.ranges]
    own = [key for key in keys if not key.startswith("env_config.") and "custom_model" not in key]
    return next((key for key in own if "schedule" in key), None)


def expected_total(plan: Plan, given: SweepSettings) -> float:
    """The steps of a search that chooses its length. `plan` has been probed."""
    if not given.time_budget_s:
        return given.total_timesteps or DEFAULT_BUDGET * _USUAL_TIMESTEPS
    pace = plan.pace()
    in_time = given.time_budget_s * pace.slots() / pace.training_s
    return min(given.total_timesteps or math.inf, in_time)


def for_probing(given: SweepSettings, budget: float) -> SweepSettings:
    """Settings with a length, of which a total of steps pays for `budget` runs."""
    steps = math.ceil(given.total_timesteps / budget) if given.total_timesteps else given.timesteps
    return given.model_copy(update={"timesteps": steps, "total_timesteps": None})


def sized(plan: Plan, given: SweepSettings) -> tuple[SweepSettings, int]:
    """The settings of a search that chooses its length, and the length that it is likely to reach.

    `plan` has been probed. `timesteps` becomes about that of the first stage. The portfolios are
    fitted to it, and `explain` trains for that long.
    """
    expected = expected_total(plan, given)
    total, slots = (
        (given.total_timesteps, plan.pace().slots())
        if given.time_budget_s
        else (round(expected), 0)
    )
    first = plan.halving_settings.first_stage(expected, slots=slots)
    shares = plan.halving_settings.run_shares(first, slots)
    timesteps = max(int(float(f"{1.25 * shares[0] * expected:.2g}")), 1)
    changes: dict[str, Any] = {"timesteps": timesteps, "total_timesteps": total}
    if given.algorithm == "auto" and given.space is None and has_grids(typical_run_spec(plan)):
        changes["algorithm"] = _for_grids(plan) or given.algorithm
    return given.model_copy(update=changes), round(sum(shares) * expected)


def with_length_open(plan: Plan, refitted: Plan, run_length: int) -> Plan:
    """`refitted` is the plan of the `sized` settings."""
    settings = refitted.settings.model_copy(update={"budget": None, "share_replay": False})
    long_run = LongRun.of(run_length, typical_run_spec(refitted))
    return replace(plan, settings=settings, searches=refitted.searches, long_run=long_run)


def _for_grids(plan: Plan) -> list[str]:
    """A grid game takes millions of steps, for which the other algorithms are too slow."""
    known = {name: search_prior_of(name, on_grids=True) for name in plan.settings.algorithms}
    places = {name: each.auto_place or 0 for name, each in known.items() if each}
    return sorted(places, key=places.__getitem__)
