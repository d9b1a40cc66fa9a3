"""Decides whether a sweep's configs learn from one replay, and sizes that replay."""

import itertools
import math
from dataclasses import replace
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import covers, flatten
from tune_rl.config.optimizers import NStepConfig
from tune_rl.errors import ConfigError
from tune_rl.registry import ALGORITHMS
from tune_rl.search.space.long_runs import LongRun
from tune_rl.search.space.sharing import SharedReplay
from tune_rl.search.strategy.shared_halving import SharedSettings
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.planning import planned
from tune_rl.sweep.file.run_length import expected_total, own_schedule
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import SweepSettings

SHARED_BUDGET = 4
SMALL_BUDGET = 5  # below it, separate runs are too few to check their pick
SLOW_STEP_S = 0.001  # from here on, a step costs more than any built-in MLP's updates for it
SLOW_STEP_IN_TIME_S = 0.01  # under a time limit, where all runs' updates count
_ROUNDS, _MAX_ROUND_STEPS = 200, 1000  # a run's policy stays as it is for a round

# The search sets these itself.
_OWN_KEYS = (
    *("timesteps_per_iteration", "min_iter_time_s", "config_schedule"),
    *("evaluation_interval", "evaluation_duration", "evaluation_schedule"),
    *("store_buffer_in_checkpoints", "compress_observations", "multiagent"),
)
# Runs would fill the replay with rows of different tasks, if they differed in these.
_TASK_KEYS = (
    "env_config",
    "wrappers",
    "horizon",
    "clip_rewards",
    "adapt_env",
    "frame_stack",
    "stack_actions",
)


def can_share(algorithm: str) -> bool:
    return algorithm in ALGORITHMS and issubclass(config_class(algorithm), NStepConfig)


def may_share(plan: Plan, given: SweepSettings) -> bool:
    """Whether `with_sharing_decided` needs the time of a step."""
    is_small = given.budget < SMALL_BUDGET if given.budget else not given.time_budget_s
    is_wanted = is_small if given.share_replay == "auto" else bool(given.share_replay)
    return is_wanted and not obstacle_to_sharing(plan, given)


def with_sharing_decided(plan: Plan, given: SweepSettings, is_open: bool) -> Plan:
    """`given` are the settings before `plan` filled in the algorithms and the budget.

    With `is_open`, they leave the runs' length to the search.
    """
    if given.share_replay is False:
        return _separate(plan, "share_replay is false")
    if obstacle := obstacle_to_sharing(plan, given):
        return _not_possible(plan, given, obstacle)
    if given.share_replay is True:
        reason = "share_replay is true"
    elif given.budget and given.budget < SMALL_BUDGET:
        reason = "the budget is too small for separate runs"
    elif given.budget or (given.time_budget_s and not is_open):
        return _separate(plan, "you have set a budget that allows them")
    else:
        seconds = plan.facts().step_seconds or 0
        if seconds < (SLOW_STEP_IN_TIME_S if given.time_budget_s else SLOW_STEP_S):
            return _separate(plan, "the simulator is fast")
        reason = f"the simulator is slow, at {1000 * seconds:.3g} ms a step"

    budget = given.budget or SHARED_BUDGET
    total, expected = given.total_timesteps, budget * given.timesteps
    if is_open and (total or given.time_budget_s):
        expected = expected_total(plan, given)
    else:
        total = round(expected)
    changes: dict[str, Any] = {
        "algorithm": list(filter(can_share, plan.settings.algorithms)),
        "budget": budget,
    }
    changes |= {"timesteps": math.ceil(expected / budget), "total_timesteps": None}
    shared = planned(given.model_copy(update=changes | {"share_replay": True}), plan.run_specs)
    shared = replace(plan, settings=shared.settings, searches=shared.searches)
    steps = SharedSettings().training_steps(
        expected - plan.test_steps, plan.facts().time_limit or 0
    )
    if steps < expected / 3:
        return _not_possible(plan, given, "evaluating the runs would take most of the budget")
    long_run = LongRun.of(steps, typical_run_spec(shared))
    long_run = long_run._replace(keeps_schedules=bool(own_schedule(given)))
    settings = shared.settings.model_copy(update={"budget": None, "total_timesteps": total})
    shared = replace(shared, settings=settings, long_run=long_run, sharing_reason=reason)
    return replace(shared, shared_replay=_replay_for(shared, steps))


def obstacle_to_sharing(plan: Plan, given: SweepSettings) -> str | None:
    settings = plan.settings
    if not settings.is_auto or settings.trials:
        return "it needs `searcher: auto`, without `trials`"
    unable = [name for name in settings.algorithms if not can_share(name)]
    if unable and (given.algorithm != "auto" or unable == settings.algorithms):
        return f"{unable[0]} is not among the built-in algorithms that learn from replay"
    if settings.start_from:
        return "runs from start_from and from scratch would not be told apart"
    if len(plan.tasks) > 1:
        return "there are several tasks"
    searched = [*settings.ranges, *(key for point in settings.points for key in flatten(point))]
    for key in (*flatten(settings.config), *searched):
        if any(covers(own, key) for own in _OWN_KEYS):
            return f"the search then sets {key} itself"
    for key in searched:
        if any(covers(own, key) for own in _TASK_KEYS):
            return f"{key} is searched, so the runs would not play the same task"
    config = plan.parse(plan.typical_config)
    if config.num_workers or config.num_gpus or config.num_seeds > 1 or "num_workers" in searched:
        return "a run is then one seed on one CPU, with no workers"
    if config.batch_mode == "complete_episodes":
        return "a round may end within an episode, which batch_mode forbids"
    run_spec = typical_run_spec(plan)
    if run_spec.is_vector or len(run_spec.agents) > 1:
        return "it needs a single environment with one agent"
    if any(policy.origin is not None for policy in run_spec.policies.values()):
        return "the observations have a large offset, which each run would take off differently"
    return None


def _separate(plan: Plan, reason: str) -> Plan:
    settings = plan.settings.model_copy(update={"share_replay": False})
    return replace(plan, settings=settings, sharing_reason=reason)


def _not_possible(plan: Plan, given: SweepSettings, obstacle: str) -> Plan:
    if given.share_replay is True:
        raise ConfigError(f"share_replay: is not possible here: {obstacle}.")
    return _separate(plan, obstacle)


def _replay_for(plan: Plan, steps: int) -> SharedReplay:
    tried = itertools.islice(plan.halving_candidates(), SharedSettings.max_configs)
    configs = [plan.parse(plan.config_with(c.values, algorithm=c.algorithm)) for c in tried]
    envs = configs[0].num_envs_per_worker if plan.has_own_envs else 1
    round_steps = max(min(steps // _ROUNDS, _MAX_ROUND_STEPS) // envs, 1) * envs
    return SharedReplay(round_steps, max(config["buffer_size"] for config in configs))
