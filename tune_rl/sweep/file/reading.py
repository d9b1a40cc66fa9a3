"""Reads a sweep file into a plan, and checks it, before anything is started or written."""

import importlib.util
import json
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray.tune.search.sample import Domain

from tune_rl.config.data import pack
from tune_rl.config.dicts import covers, restore_keys, to_json
from tune_rl.envs.names import find_named
from tune_rl.envs.registry import register_env
from tune_rl.errors import ConfigError, ConfigWarning, did_you_mean
from tune_rl.records.values import redact
from tune_rl.sampling.waste import never_learns
from tune_rl.search.adapters.domains import range_of
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.sweep.file.code import digests
from tune_rl.sweep.file.imports import find_code, import_files, is_module_name
from tune_rl.sweep.file.measure import with_common_evaluation
from tune_rl.sweep.file.own_keys import with_own_keys
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.planning import has_function, planned
from tune_rl.sweep.file.points import check_points
from tune_rl.sweep.file.probing import probed, with_needed_memory
from tune_rl.sweep.file.rllib_format import from_experiment_file, is_experiment_file
from tune_rl.sweep.file.run_length import chooses_run_length, for_probing, sized, with_length_open
from tune_rl.sweep.file.runnable import check_runnable, lowest_warmup_config, typical_run_spec
from tune_rl.sweep.file.schedulers import population_of, pruner_of, stopper_of
from tune_rl.sweep.file.settings import SweepSettings, errors_in
from tune_rl.sweep.file.sharing import SHARED_BUDGET, may_share, with_sharing_decided
from tune_rl.sweep.file.start import is_controller, with_algorithm_of_start, with_start
from tune_rl.sweep.file.syntax import read_data
from tune_rl.sweep.file.wandb_format import from_wandb_file, is_wandb_file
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
    "success_rate",
    "time_total_s",
)


def read_plan(source: Source, overrides: Mapping[str, Any], for_forecast: bool = False) -> Plan:
    """The plan of a file or dict, with nothing left to a default that a later version has."""
    path = None if isinstance(source, Mapping) else Path(source).expanduser()
    with errors_in(path):
        data, base = (read_data(path), path.parent) if path else (source, Path())
        given, has_timesteps = _settings_of(data, overrides, base)
        given = with_algorithm_of_start(given)
        is_open = chooses_run_length(given, has_timesteps)
        fixed = for_probing(given, SHARED_BUDGET)
        plan = _checked_plan(fixed, RunSpecs())
        is_timed = is_open and bool(given.time_budget_s)
        plan = probed(plan, fixed, for_forecast or is_timed or may_share(plan, fixed))
        plan = with_sharing_decided(plan, given, is_open)
        if is_open and not plan.shared_replay:
            given, run_length = sized(plan, given)
            plan = with_length_open(plan, planned(given, plan.run_specs), run_length)
        plan = with_common_evaluation(with_start(with_needed_memory(plan), given))
    settings = plan.settings
    sampled = len(settings.ranges) > len(settings.grid) or settings.scheduler.is_population
    if not (sampled or settings.is_auto) and settings.total_trials > settings.grid_size:
        message = "trials: the space has no random range, and trials share a seed, so they repeat."
        warnings.warn(message, ConfigWarning, stacklevel=3)
    return replace(plan, workdir=os.getcwd(), code=digests(settings.imports))


def plan_of(data: Any, overrides: Mapping[str, Any], base: Path) -> Plan:
    """A plan that has taken no step yet. `base` is the folder where the paths in `data` start."""
    return _checked_plan(_settings_of(data, overrides, base)[0], RunSpecs())


def _settings_of(data: Any, overrides: Mapping[str, Any], base: Path) -> tuple[SweepSettings, bool]:
    """The settings, and whether `timesteps` was among those given. Imports the user's files."""
    data = to_json(pack(restore_keys(data)), default=_as_in_a_file)
    if isinstance(data, dict):
        given = restore_keys(dict(overrides))
        data = _with_overrides(data, to_json(pack(given), default=_as_in_a_file))
    settings = _with_paths(SweepSettings.parse(data), base, set(overrides))
    has_timesteps = "timesteps" in settings.model_fields_set
    import_files(settings.imports)
    _import_controller(settings, base)
    if not has_function(settings):
        settings = with_own_keys(_with_metric(settings))
    return settings, has_timesteps


def _checked_plan(settings: SweepSettings, run_specs: RunSpecs) -> Plan:
    """Builds once all that the sweep will build, so that bad input fails before Ray starts."""
    plan = planned(settings, run_specs)
    if not plan.is_function:
        _check_that_runs_learn(plan)
    check_runnable(plan)
    _check_baseline(plan)
    pruner_of(plan.settings)
    population_of(plan.settings)
    stopper_of(plan.settings)
    check_points(plan)
    plan.to_dict()
    callbacks_for(plan.settings.tracking, Path())
    return plan


def _with_overrides(data: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    if is_experiment_file(data):
        data = from_experiment_file(data, overrides)
    elif is_wandb_file(data):
        data = from_wandb_file(data, overrides)
    config = data.get("config")
    if "seed" in overrides and isinstance(config, dict) and "seed" in config:
        data = data | {"config": config | {"seed": overrides["seed"]}}
    # The two ways to size a search replace each other.
    if "total_timesteps" in overrides:
        data = {key: value for key, value in data.items() if key not in ("timesteps", "budget")}
    elif {"timesteps", "budget", "trials"} & set(overrides):
        data = {key: value for key, value in data.items() if key != "total_timesteps"}
    return data | overrides


def _check_that_runs_learn(plan: Plan) -> None:
    for algorithm in plan.settings.algorithms:
        if reason := never_learns(lowest_warmup_config(plan, algorithm), plan.settings.timesteps):
            if plan.settings.total_trials > 1:  # it would name a winner among untrained policies
                raise ConfigError(reason)
            warnings.warn(reason, ConfigWarning, stacklevel=2)


def _check_baseline(plan: Plan) -> None:
    if find_named(plan.settings.baseline, "baseline") and (
        plan.is_function or not typical_run_spec(plan).is_single_agent
    ):
        raise ConfigError("baseline: needs a trainer, and a single environment with one agent.")


def _as_in_a_file(key: str, value: Any) -> Any:
    """What stands for a Python object in a file, since the sweep is resumed from one."""
    if isinstance(value, Domain) and covers("space", key):
        return pack({key: range_of(key, value).to_dict()})[key]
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
    if redact(settings.storage) != settings.storage:
        raise ConfigError("storage: would be saved with its secret. Use environment variables.")
    # A path in an option starts in the working folder, and one in the file beside the file.
    bases = {key: Path() if key in overridden else base for key in ("warm_start", "start_from")}
    paths = {key: _absolute(path, bases[key]) for key in bases if (path := getattr(settings, key))}
    if settings.start_from and is_controller(settings.start_from):
        del paths["start_from"]
    name = re.sub(r"[^\w.+-]+", "-", f"{'+'.join(settings.algorithms)}-{settings.env}")
    return settings.model_copy(
        update={
            "name": settings.name or name,
            "imports": _all_imports(settings, base),
            "storage": settings.storage and _absolute(settings.storage, base),
            **paths,
        }
    )


def _import_controller(settings: SweepSettings, base: Path) -> None:
    """Its file is not among the sweep's `imports`, since a resume does not need it."""
    if settings.start_from and is_controller(settings.start_from):
        found = find_code(settings.start_from.partition(":")[0], (base, Path()))
        if found and not _is_shadowed(found):
            import_files([str(found)])


def _absolute(path: str, base: Path) -> str:
    return path if "://" in path else str((base / Path(path).expanduser()).resolve())


def _all_imports(settings: SweepSettings, base: Path) -> list[str]:
    """Those that are listed, and the user's files that a `module:name` refers to."""
    imports = []
    for name in settings.imports:
        if not is_module_name(name):
            imports.append(_absolute(name, base))
            continue
        found = find_code(name, (base, Path()))
        if found:
            imports.append(str(found))
        if not found or "." in name:  # an installed package, or a module inside the one found
            imports.append(name)
    for module in _named_modules(settings):
        found = find_code(module, (base, Path()))
        listed = found and found.stem in [Path(path).stem for path in imports]
        if found and not listed and not _is_shadowed(found):
            imports.append(str(found))
    return imports


def _named_modules(settings: SweepSettings) -> list[str]:
    """The module of each `module:name`, be it an environment, algorithm, wrapper or callback."""
    keys = ("env", "wrappers", "callbacks")
    named = [
        settings.env,
        settings.baseline,
        settings.algorithms,
        [task.env for task in settings.tasks],
    ]
    named += [settings.config.get(key, []) for key in keys]
    named += [list(settings.ranges[key].values) for key in keys if key in settings.ranges]
    return re.findall(r'"([\w.]+):[\w.-]+"', json.dumps(named, ensure_ascii=False))


def _is_shadowed(code: Path) -> bool:
    """Whether Python finds another module of that name first."""
    spec = importlib.util.find_spec(code.stem)
    return bool(spec and spec.origin and not Path(spec.origin).resolve().is_relative_to(code))


def _with_metric(settings: SweepSettings) -> SweepSettings:
    """Spells a nested metric as Tune does. Only a trial's result can tell if it exists."""
    metric = settings.metric if "/" in settings.metric else settings.metric.replace(".", "/")
    if "/" not in metric and metric not in _METRICS:
        hint = did_you_mean(metric, _METRICS) or f" Choose from {', '.join(_METRICS)}."
        raise ConfigError(f"metric: trials report no {metric!r}.{hint}")
    return settings.model_copy(update={"metric": metric})
