"""Completes and checks a sweep's settings, before anything is started or written."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search.sample import Domain

from tune_rl.algorithms.registry import algorithm_name, config_class, get_trainer
from tune_rl.config.dicts import MISSING, covers, flatten, look_up, to_json
from tune_rl.config.keys import resolve_aliases
from tune_rl.config.ranges import Range
from tune_rl.envs import register_env
from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean
from tune_rl.records.values import redact
from tune_rl.search.checks import ineffective_ranges, refuse_ineffective, typical_values
from tune_rl.search.domains import range_of, split_space, with_values
from tune_rl.search.halving import asha
from tune_rl.search.population import pb2, pbt
from tune_rl.search.spaces import default_space
from tune_rl.search.stopping import StopWhen, stop_when
from tune_rl.sweep.file.imports import import_files
from tune_rl.sweep.file.settings import SweepSettings, errors_in
from tune_rl.sweep.file.syntax import read_data
from tune_rl.tracking import callbacks_for

Source = str | os.PathLike[str] | Mapping[str, Any]

_METRICS = (
    "score",
    "score_auc",
    "episode_reward_mean",
    "episode_reward_min",
    "episode_reward_max",
    "episode_len_mean",
    "episodes_total",
    "time_total_s",
)
_SCHEDULES = (
    "lr_schedule",
    "entropy_coeff_schedule",
    "clip_param_schedule",
    "exploration_config.schedule",
)


def plan_sweep(source: Source, overrides: Mapping[str, Any]) -> SweepSettings:
    """The settings of a file or dict, with nothing left to a default that a later version has."""
    path = None if isinstance(source, Mapping) else Path(source).expanduser()
    with errors_in(path):
        data = _from_python(source, "") if path is None else read_data(path)
        if isinstance(data, dict):
            data |= _from_python(overrides, "")
        settings = SweepSettings.parse(data)
        settings = _with_paths(settings, path.parent if path else Path())
        settings = _with_space(_with_metric(settings))
        check_runnable(settings)
        scheduler_for(settings)
        stopper_for(settings)
        callbacks_for(settings.tracking, Path())
    sampled = len(settings.ranges) > len(settings.grid) or settings.scheduler.is_population
    if not sampled and settings.total_trials > settings.grid_size:
        message = "trials: the space has no random range, and trials share a seed, so they repeat."
        warnings.warn(message, ConfigWarning, stacklevel=3)
    return settings


def quick_sweep(algorithm: str) -> dict[str, Any]:
    """The sweep that runs without a file: the default space, and a core for each trial."""
    config = {"num_workers": 0}
    if algorithm_name(algorithm) == "apex":  # its epsilons are spread over the environments
        config["num_envs_per_worker"] = 8
    return {"algorithm": algorithm, "searcher": "optuna", "scheduler": "asha", "config": config}


def check_runnable(settings: SweepSettings) -> None:
    """Imports the user's code, and checks that the environment, the model and replay will do."""
    for module in import_files(settings.imports):
        cloudpickle.register_pickle_by_value(module)  # workers cannot import it
    trainer, typical = get_trainer(settings.algorithm), _values_that_run(settings)
    if buffer_sizes := settings.ranges.get("buffer_size"):
        with warnings.catch_warnings(action="ignore", category=ConfigWarning):
            largest = {"buffer_size": max(buffer_sizes.extremes)}
            trainer.check(trial_config(settings, typical | largest))


def _values_that_run(settings: SweepSettings) -> dict[str, Any]:
    """An option that only the user's own code refuses fails its trials, not the whole sweep."""
    typical, errors = typical_values(settings.ranges), []
    own = [key for key in settings.ranges if "env_config" in key or "custom_model" in key]
    others = [{key: value} for key in own for value in settings.ranges[key].extremes]
    for change in [{}, *others]:
        try:
            get_trainer(settings.algorithm).check(trial_config(settings, typical | change))
            return typical | change
        except ConfigError as error:
            errors.append(error)
    raise errors[0]


def trial_config(settings: SweepSettings, values: Mapping[str, Any]) -> dict[str, Any]:
    """All trials get the sweep's seed, so that they differ by their values and not by luck."""
    return with_values({"env": settings.env, "seed": settings.seed, **settings.config}, values)


def scheduler_for(settings: SweepSettings) -> FIFOScheduler:
    kind, options = settings.scheduler.type, settings.scheduler.options
    if kind == "none":
        return FIFOScheduler()
    if kind == "asha":
        return asha(settings.timesteps, **options)
    interval = options.pop("interval", max(settings.timesteps // 10, 1))
    if interval >= settings.timesteps:
        raise ConfigError(f"scheduler.interval: must be below timesteps, {settings.timesteps:,}.")
    make = pbt if kind == "pbt" else pb2
    return make(settings.ranges, interval, seed=settings.seed, **options)


def stopper_for(settings: SweepSettings) -> StopWhen:
    return stop_when(timesteps=settings.timesteps, **settings.stop.to_dict())


def _from_python(value: Any, key: str) -> Any:
    """A dict's content as a file would have it, since the sweep is resumed from a file."""
    if isinstance(value, Mapping):
        return {
            name: _from_python(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()
        }
    if isinstance(value, Domain) and covers("space", key):
        span = range_of(key, value)
        return {span.kind: _from_python(span.values, key)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if key == "env" and callable(value):
        name = getattr(value, "__name__", type(value).__name__)
        register_env(name, value)
        return name
    if isinstance(value, list | tuple):
        return [_from_python(item, key) for item in value]
    try:
        return json.loads(json.dumps(value, default=lambda array: array.tolist()))
    except AttributeError:
        raise ConfigError(
            f"{key}: {value!r} cannot be saved with the sweep. Give plain data or a registered "
            "name, put ranges in `space`, or call tune.run."
        ) from None


def _with_paths(settings: SweepSettings, base: Path) -> SweepSettings:
    def absolute(path: str) -> str:
        return path if "://" in path else str((base / Path(path).expanduser()).resolve())

    if redact(settings.storage) != settings.storage:
        raise ConfigError("storage: would be saved with its secret. Use environment variables.")
    env = re.sub(r"[^\w.-]+", "-", settings.env)
    return settings.model_copy(
        update={
            "name": settings.name or f"{settings.algorithm}-{env}",
            "imports": [absolute(path) for path in settings.imports],
            "storage": settings.storage and absolute(settings.storage),
        }
    )


def _with_metric(settings: SweepSettings) -> SweepSettings:
    """Spells a nested metric as Tune does. Only a trial's result can tell if it exists."""
    metric = settings.metric if "/" in settings.metric else settings.metric.replace(".", "/")
    if "/" not in metric and metric not in _METRICS:
        hint = did_you_mean(metric, _METRICS) or f" Choose from {', '.join(_METRICS)}."
        raise ConfigError(f"metric: trials report no {metric!r}.{hint}")
    return settings.model_copy(update={"metric": metric})


def _with_space(settings: SweepSettings) -> SweepSettings:
    """Fills in the default space and schedule lengths, and spells all values one way."""
    parser = config_class(settings.algorithm)
    config = resolve_aliases(settings.config, {}, warn=True)
    ranges = settings.space
    if ranges is None:
        config, ranges = _default_space(settings, config)
    config, ranges = _with_schedule_steps(config, ranges, settings.timesteps)
    try:
        refuse_ineffective(parser, config, ranges)
    except ConfigError as error:
        problems = [_placed(line, ranges) for line in str(error).splitlines()]
        raise ConfigError("\n".join(problems)) from None

    def as_parsed(key: str, value: Any) -> Any:
        probe = with_values(config, typical_values(ranges) | {key: value})
        return _respelt(value, look_up(parser.parse(probe, warn=False).to_dict(), key))

    typical = parser.parse(with_values(config, typical_values(ranges)), warn=False).to_dict()
    space = {
        key: span
        if span.is_numeric
        else Range(span.kind, tuple(as_parsed(key, v) for v in span.values))
        for key, span in sorted(ranges.items())
    }
    return settings.model_copy(update={"config": _respelt(config, typical), "space": space})


def _default_space(
    settings: SweepSettings, config: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Range]]:
    """The algorithm's space, less what `config` fixes or makes pointless."""
    given = flatten(config)
    exploration = look_up(config, "exploration_config.type")
    fixed, ranges = split_space(default_space(settings.algorithm, settings.timesteps))
    if exploration not in (MISSING, fixed.get("exploration_config.type")):
        given["exploration_config"] = None

    def is_free(key: str) -> bool:
        return not any(covers(name, key) or covers(key, name) for name in given)

    config = with_values(config, {key: value for key, value in fixed.items() if is_free(key)})
    ranges = {key: span for key, span in ranges.items() if is_free(key)}
    config, ranges = _with_schedule_steps(config, ranges, settings.timesteps)
    try:
        idle = ineffective_ranges(config_class(settings.algorithm), config, ranges)
    except ConfigError:
        idle = {}  # raised again by the caller, which says where
    return config, {key: span for key, span in ranges.items() if key not in idle}


def _with_schedule_steps(
    config: dict[str, Any], ranges: dict[str, Range], steps: int
) -> tuple[dict[str, Any], dict[str, Range]]:
    for name in _SCHEDULES:
        if span := ranges.get(name):
            options = [{"steps": steps} | v if isinstance(v, dict) else v for v in span.values]
            ranges = ranges | {name: Range(span.kind, tuple(options))}
        elif isinstance(look_up(config, name), dict) or any(covers(name, key) for key in ranges):
            if isinstance(look_up(config, name), list):
                raise ConfigError(f"space.{name}: config gives it as a list, which has no keys.")
            if look_up(config, f"{name}.steps") is MISSING and f"{name}.steps" not in ranges:
                config = with_values(config, {f"{name}.steps": steps})
    return config, ranges


def _placed(problem: str, ranges: Mapping[str, Range]) -> str:
    """A problem with a config key, saying which section of the file that key is in."""
    key = problem.partition(":")[0]
    if not any(covers(key, other) or covers(other, key) for other in ranges):
        return f"config.{problem}"
    whole = key in ranges and "valid integer" in problem and ranges[key].is_numeric
    return f"space.{problem}" + (" Use randint or lograndint." if whole else "")


def _respelt(given: Any, parsed: Any) -> Any:
    """`given` with the types that parsing gave its values: "1e5" becomes 100000."""
    if isinstance(given, dict) and isinstance(parsed, dict):
        return {key: _respelt(value, parsed.get(key, MISSING)) for key, value in given.items()}
    return given if parsed is MISSING or isinstance(parsed, dict) else to_json(parsed)
