"""Scores all of a sweep's configs on one task, though they may train on different ones.

That task is the default config's. What a search changes of it applies in training only.
"""

import contextlib
import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tune_rl.config.dicts import MISSING, covers, flatten, look_up, with_values
from tune_rl.errors import ConfigError
from tune_rl.records.roles import TASK_KEYS
from tune_rl.records.values import redact
from tune_rl.sampling.env_changes import Likeness, Reference
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import SweepSettings

Varied = dict[str, list[Any]]  # by dotted key: a choice's options, a range's ends, and the points'

_HORIZON, _TRAINING_ONLY = "evaluation_config.horizon", "evaluation_config.training_only"
_MEASURE_KEYS = (
    *(_HORIZON, _TRAINING_ONLY, "evaluation_config.env_config", "evaluation_config.opponent"),
    *("scored_wrappers", "multiagent.score_policy"),
)
_TRAINING_METRICS = ("episode_reward", "policy_reward", "episode_len")


def trains_on_one_task(settings: SweepSettings) -> bool:
    """Whether the training returns of different configs can be compared."""
    return not any(covers(own, key) for own in TASK_KEYS for key in _varied(settings))


def with_common_evaluation(plan: Plan) -> Plan:
    """Raises `ConfigError` if there can be none. It takes steps if `env_config` is searched."""
    if plan.is_function:
        return plan
    varied = _varied(plan.settings)
    for key in varied:
        if any(covers(own, key) for own in _MEASURE_KEYS):
            raise ConfigError(f"{key}: says what a score is, so it cannot differ between configs.")
    fixed: dict[str, Any] = {}
    for key, hold in (("horizon", _common_horizon), ("wrappers", _common_wrappers)):
        if key in varied:
            _refuse_training_metric(plan, key)
            fixed |= hold(plan, varied[key])
    own = {key: values for key, values in varied.items() if covers("env_config", key)}
    held, steps = _common_env_config(plan, own)
    searches = {
        name: replace(search, config=with_values(search.config, fixed | held))
        for name, search in plan.searches.items()
    }
    first, *others = plan.env_facts
    facts = [replace(first, steps=first.steps + steps), *others]
    return replace(plan, searches=searches, env_facts=facts)


def describe_evaluation(plan: Plan) -> Iterator[str]:
    """A line on what `with_common_evaluation` has fixed, if anything."""
    if plan.is_function or trains_on_one_task(plan.settings):
        return
    config, varied = plan.parse(plan.typical_config), _varied(plan.settings)
    evaluation = config.evaluation_config
    parts = [f"the default of env_config.{key}" for key in evaluation.training_only]
    for key, value in flatten({"env_config": evaluation.env_config}).items():
        if any(covers(each, key) for each in varied):
            parts.append(f"{key} {redact(value, key)}")
    if "horizon" in varied:
        parts.append(f"a horizon of {evaluation.horizon:,}")
    if "wrappers" in varied and isinstance(config.scored_wrappers, int):
        parts.append("the rewards from under the searched wrappers")
    if parts:
        yield f"Score: every config is evaluated with {', '.join(parts)}."


def _varied(settings: SweepSettings) -> Varied:
    values = [(key, each) for key, span in settings.ranges.items() for each in span.extremes]
    values += [item for point in settings.points for item in point.items()]
    varied: Varied = defaultdict(list)
    for key, value in values:
        is_section = key in ("env_config", "evaluation_config", "multiagent")
        parts = {f"{key}.{name}": part for name, part in value.items()} if is_section else None
        for name, each in ({key: value} if parts is None else parts).items():
            if repr(each) not in map(repr, varied[name]):
                varied[name].append(each)
    return dict(varied)


def _is_given(plan: Plan, key: str) -> bool:
    return look_up(plan.settings.config, key) is not MISSING


def _refuse_training_metric(plan: Plan, key: str) -> None:
    metric = plan.settings.metric
    problem = f"{key}: differs between configs, so their training returns cannot be compared."
    if metric.startswith(_TRAINING_METRICS):
        raise ConfigError(f"{problem} Rank by score, not by {metric}.")
    if metric.startswith("score") and not plan.parse(plan.typical_config).evaluates:
        raise ConfigError(f"{problem} Set config.evaluation_interval.")


def _common_horizon(plan: Plan, horizons: list[Any]) -> dict[str, Any]:
    """The environment's time limit, or else the longest horizon."""
    if plan.parse(plan.typical_config).evaluation_config.horizon:
        return {}
    limits = [typical_run_spec(plan, task).time_limit for task in range(len(plan.tasks))]
    if default := _run_spec(plan, {}):  # whose limit holds if that is searched too
        limits[0] = default.time_limit
    if None in limits and None in horizons:
        raise ConfigError(
            "horizon: differs between configs, and may be none in an environment with no time "
            f"limit. Say how many steps a score covers, as config.{_HORIZON}."
        )
    longest = max((int(float(each)) for each in horizons if each), default=0)
    return {_HORIZON: max(limit or longest for limit in limits)}


def _common_wrappers(plan: Plan, options: list[list[Any]]) -> dict[str, Any]:
    """The wrappers that all options begin with belong to the task, and to the default config."""
    if _is_given(plan, "scored_wrappers"):
        return {}
    depths = itertools.takewhile(
        lambda each: each.count(each[0]) == len(each), zip(*options, strict=False)
    )
    is_searched = "wrappers" in plan.settings.ranges and len(options) > 1
    shared = [each[0] for each in depths] if is_searched else []
    run_specs = [_run_spec(plan, {"wrappers": each}) for each in (shared, *options)]
    if any(each.is_vector or len(each.agents) > 1 for each in run_specs if each):
        raise ConfigError(
            "wrappers: differ between configs, and may change the rewards. If none of them does, "
            "set config.scored_wrappers: all."
        )
    if len({each.time_limit for each in run_specs if each}) > 1:
        raise ConfigError(
            "wrappers: give configs different time limits, so their scores cannot be compared. "
            "Search horizon instead, or begin every option with the same TimeLimit."
        )
    return {"scored_wrappers": len(shared)} | ({"wrappers": shared} if shared else {})


def _common_env_config(plan: Plan, varied: Varied) -> tuple[dict[str, Any], int]:
    """What evaluation holds fixed, and the steps that it took to find that out.

    A key that leaves observations alone is held, since any policy can play without it. One that
    changes only observations is part of the policy, and stays. Any other is the user's to settle.
    """
    given = {key: look_up(plan.settings.config, f"evaluation_config.{key}") for key in varied}
    base = {key: value for key, value in given.items() if value is not MISSING}
    varied = {key: values for key, values in varied.items() if key not in base}
    if not varied or _is_given(plan, _TRAINING_ONLY):
        return {}, 0
    has_defaults = bool(_run_spec(plan, base))
    if not has_defaults:
        base |= _first_valid(plan, base, varied)
    reference = _reference(plan, base)
    held = {}
    for key, values in varied.items():
        likeness = _similarity(plan, reference, [base | {key: value} for value in values])
        if not likeness.same_rewards:
            _refuse_training_metric(plan, key)
        if likeness.same_observations and (has_defaults or likeness.same_rewards):
            held[key] = base.get(key)
        elif not (likeness.same_rewards and reference and reference.shows_rewards):
            raise ConfigError(
                f"{key}: differs between configs, and may change what they can earn. Give the "
                f"value to score them all with, as config.evaluation_config.{key}. To score each "
                f"with its own, set config.{_TRAINING_ONLY}: []."
            )
    steps = reference.steps if reference else 0
    if has_defaults and held:
        return {_TRAINING_ONLY: [key.removeprefix("env_config.") for key in held]}, steps
    return {f"evaluation_config.{key}": value for key, value in held.items()}, steps


def _first_valid(plan: Plan, base: dict[str, Any], varied: Varied) -> dict[str, Any]:
    first = {key: values[0] for key, values in varied.items()}
    changed = (first | {key: value} for key, values in varied.items() for value in values)
    return next((each for each in changed if _run_spec(plan, base | each)), first)


def _reference(plan: Plan, values: Mapping[str, Any]) -> Reference | None:
    with contextlib.suppress(Exception):  # training will meet the same fault, and say more
        if run_spec := _run_spec(plan, values):
            return Reference(run_spec)
    return None


def _similarity(plan: Plan, reference: Reference | None, changes: list[dict[str, Any]]) -> Likeness:
    """How the variants' episodes compare with the reference's. One that fails is left out."""
    found = []
    for values in changes:
        with contextlib.suppress(Exception):
            if reference and (run_spec := _run_spec(plan, values)):
                found.append(reference.compare(run_spec))
    return Likeness(
        all(each.same_observations for each in found), all(each.same_rewards for each in found)
    )


def _run_spec(plan: Plan, values: Mapping[str, Any]) -> RunSpec | None:
    """The first task's run spec with these values. None if it cannot be built."""
    algorithm = plan.settings.algorithms[0]
    config = plan.config_with(values)
    config["env_processes"] = plan.settings.config.get("env_processes", "auto")
    with contextlib.suppress(ConfigError), warnings.catch_warnings(action="ignore"):
        return plan.run_specs.of(algorithm, config)
    return None
