"""Checks, before any trial starts, that a plan's environments, models and replays will do."""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

from tune_rl.algorithms.lookup import training_function
from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.search.space.checks import typical_values
from tune_rl.sweep.file.code import refuse_changes
from tune_rl.sweep.file.imports import import_files
from tune_rl.sweep.file.plan import Plan
from tune_rl.training.function import function_trainable


def check_runnable(plan: Plan) -> None:
    """Imports the user's code first."""
    refuse_changes(plan.code, plan.settings.imports)
    import_files(plan.settings.imports)
    if function := training_function(plan.settings.algorithms[0]):
        function_trainable(function)
        return
    for algorithm in plan.settings.algorithms:
        for task in range(len(plan.tasks)):
            values = _values_that_run(plan, algorithm, task)
            if sizes := plan.searches[algorithm].ranges.get("buffer_size"):
                with warnings.catch_warnings(action="ignore", category=ConfigWarning):
                    _check(plan, values | {"buffer_size": max(sizes.extremes)}, task, algorithm)


def typical_run_spec(plan: Plan, task: int = 0) -> RunSpec:
    """That of a typical trial of the first algorithm, from the cached environment."""
    algorithm = plan.settings.algorithms[0]
    with warnings.catch_warnings(action="ignore", category=ConfigWarning):
        return _check(plan, _values_that_run(plan, algorithm, task), task, algorithm)


def lowest_warmup_config(plan: Plan, algorithm: str) -> AlgorithmConfig:
    """A typical trial's config, with the searched values that start learning soonest."""
    ranges, values = plan.searches[algorithm].ranges, plan.typical_values(algorithm)
    for key in {"learning_starts", "train_batch_size", "sgd_minibatch_size"} & set(ranges):
        values[key] = min(ranges[key].extremes)
    if "MeanStdFilter" in getattr(ranges.get("observation_filter"), "values", ()):
        values["observation_filter"] = "MeanStdFilter"
    with contextlib.suppress(ConfigError):  # the values may clash
        return plan.parse(plan.config_with(values, algorithm=algorithm))
    return plan.parse(plan.typical_config)


def _values_that_run(plan: Plan, algorithm: str, task: int) -> dict[str, Any]:
    """An option that only the user's own code refuses fails its trials, not the whole sweep."""
    ranges = plan.searches[algorithm].ranges if plan.settings.ranges else {}
    typical, errors = typical_values(ranges), []
    own = [key for key in ranges if "env_config" in key or "custom_model" in key]
    for change in [{}, *({key: value} for key in own for value in ranges[key].extremes)]:
        try:
            _check(plan, typical | change, task, algorithm)
            return typical | change
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


def _check(plan: Plan, values: Mapping[str, Any], task: int, algorithm: str) -> RunSpec:
    return plan.run_specs.checked(algorithm, plan.config_with(values, task, algorithm))
