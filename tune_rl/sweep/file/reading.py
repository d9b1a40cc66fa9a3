"""Reads a sweep file into a plan, and checks it, before anything is started or written."""

import importlib.util
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.search.sample import Domain

from tune_rl.config.dicts import covers, to_json
from tune_rl.envs import register_env
from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean
from tune_rl.records.values import redact
from tune_rl.search.domains import range_of
from tune_rl.sweep.file.auto_plan import auto_plan
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.points import check_points, with_points
from tune_rl.sweep.file.settings import SweepSettings, errors_in
from tune_rl.sweep.file.shipping import import_users_code
from tune_rl.sweep.file.space import with_space
from tune_rl.sweep.file.syntax import read_data
from tune_rl.tracking.callbacks import callbacks_for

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


def read_plan(source: Source, overrides: Mapping[str, Any]) -> Plan:
    """The plan of a file or dict, with nothing left to a default that a later version has."""
    path = None if isinstance(source, Mapping) else Path(source).expanduser()
    with errors_in(path):
        data = to_json(source if path is None else read_data(path), default=_as_in_a_file)
        if isinstance(data, dict):
            data |= to_json(overrides, default=_as_in_a_file)
        base = path.parent if path else Path()
        settings = _with_paths(SweepSettings.parse(data), base, set(overrides))
        import_users_code(settings)
        settings = _with_metric(settings)
        plan = auto_plan(settings) if settings.is_auto else Plan(with_space(settings))
        plan = Plan(with_points(plan.settings), plan.searches)
        plan.check_runnable()
        for check in (plan.rungs, plan.population, plan.stopper, lambda: check_points(plan)):
            check()
        callbacks_for(settings.tracking, Path())
    settings = plan.settings
    sampled = len(settings.ranges) > len(settings.grid) or settings.scheduler.is_population
    if not (sampled or settings.is_auto) and settings.total_trials > settings.grid_size:
        message = "trials: the space has no random range, and trials share a seed, so they repeat."
        warnings.warn(message, ConfigWarning, stacklevel=3)
    return plan


def _as_in_a_file(key: str, value: Any) -> Any:
    """What stands for a Python object in a file, since the sweep is resumed from one."""
    if isinstance(value, Domain) and covers("space", key):
        return range_of(key, value).to_dict()
    if key in ("env", "tasks.env") and callable(value):
        name = getattr(value, "__name__", type(value).__name__)
        register_env(name, value)
        return name
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ConfigError(
        f"{key}: {value!r} cannot be saved with the sweep. Give plain data or a registered "
        "name, put ranges in `space`, or call tune.run."
    )


def _with_paths(settings: SweepSettings, base: Path, overridden: set[str]) -> SweepSettings:
    def absolute(path: str, start: Path = base) -> str:
        return path if "://" in path else str((start / Path(path).expanduser()).resolve())

    if redact(settings.storage) != settings.storage:
        raise ConfigError("storage: would be saved with its secret. Use environment variables.")
    imports = [absolute(path) for path in settings.imports]
    for name in (settings.env, *(task.env for task in settings.tasks), *settings.algorithms):
        module, colon, _ = name.partition(":")
        found = [file for start in (base, Path()) if (file := start / f"{module}.py").is_file()]
        listed = module in [Path(path).stem for path in imports]
        if colon and found and not listed and not _workers_can_import(module):
            imports.append(str(found[0].resolve()))
    earlier = settings.warm_start
    name = re.sub(r"[^\w.+-]+", "-", f"{'+'.join(settings.algorithms)}-{settings.env}")
    return settings.model_copy(
        update={
            "name": settings.name or name,
            "imports": imports,
            "storage": settings.storage and absolute(settings.storage),
            "warm_start": earlier
            and absolute(earlier, Path() if "warm_start" in overridden else base),
        }
    )


def _workers_can_import(module: str) -> bool:
    sent_to_them = module in cloudpickle.list_registry_pickle_by_value()
    return not sent_to_them and importlib.util.find_spec(module) is not None


def _with_metric(settings: SweepSettings) -> SweepSettings:
    """Spells a nested metric as Tune does. Only a trial's result can tell if it exists."""
    metric = settings.metric if "/" in settings.metric else settings.metric.replace(".", "/")
    if "/" not in metric and metric not in _METRICS:
        hint = did_you_mean(metric, _METRICS) or f" Choose from {', '.join(_METRICS)}."
        raise ConfigError(f"metric: trials report no {metric!r}.{hint}")
    return settings.model_copy(update={"metric": metric})
