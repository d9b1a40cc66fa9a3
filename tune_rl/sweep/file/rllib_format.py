"""Reads a classic RLlib experiment file, as written for `rllib train -f`, as a sweep file."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import flatten, with_values
from tune_rl.envs.registry import find_creator
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.search.adapters.domains import is_searched
from tune_rl.search.space.checks import typical_values
from tune_rl.sweep.file.settings import SweepSettings

_UNLIMITED = 10_000_000  # steps, where RLlib would train for ever
_STEPS = (
    *("timesteps_total", "agent_timesteps_total", "num_steps_sampled"),
    *("num_env_steps_sampled", "num_env_steps_sampled_lifetime"),
)
_RETURNS = ("episode_reward_mean", "episode_return_mean")
_LIMITS = {"time_total_s": "seconds", "training_iteration": "iterations"}
_RENAMED = {"run": "algorithm", "max_failures": "max_retries", "num_samples": "trials"}
_SAME = ("env", "config", "metric", "mode", "time_budget_s", "max_concurrent_trials")
_DEFAULT_BEHAVIOUR_KEYS = (
    *("checkpoint_freq", "checkpoint_at_end", "checkpoint_config", "keep_checkpoints_num"),
    *("checkpoint_score_attr", "local_dir", "storage_path", "verbose"),
)


def is_experiment_file(data: Any) -> bool:
    is_ours = not isinstance(data, dict) or {"algorithm", "env", "tasks"} & set(data)
    sections = () if is_ours else data.values()
    return any(isinstance(section, dict) and "run" in section for section in sections)


def from_experiment_file(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The sweep file that does the same. All that stands in its way comes in one ConfigError."""
    if len(data) > 1:
        raise ConfigError(f"holds the experiments {', '.join(data)}. Give each a file of its own.")
    ((name, experiment),) = data.items()
    problems = []
    sweep: dict[str, Any] = {"name": name, "space": {}}
    for key, value in experiment.items():
        if key in _DEFAULT_BEHAVIOUR_KEYS:
            _note(f"{key} has no effect: a sweep keeps its checkpoints and output in its folder.")
        elif key in _RENAMED or key in _SAME:
            sweep[_RENAMED.get(key, key)] = value
        elif key != "stop":
            problems.append(f"{key}: is not supported in an RLlib experiment file.")
    for section in ("stop", "config"):
        if not isinstance(experiment.get(section) or {}, dict):
            raise ConfigError(f"{section}: must hold keys and values.")

    # RLlib evaluates only if asked to, and `score` is otherwise the return that it stops by.
    config = sweep["config"] = {"evaluation_interval": None} | (sweep.get("config") or {})
    sweep.setdefault("env", config.get("env"))
    config.pop("env", None)
    problems += _read_stop(experiment.get("stop") or {}, sweep)
    if "timesteps" not in sweep and "timesteps" not in overrides:
        sweep["timesteps"] = _UNLIMITED
        _note(f"stop has no timesteps_total, so a trial takes at most {_UNLIMITED:,} steps.")
    if is_searched(sweep["env"]) and "env" not in overrides:
        sweep["space"]["env"] = sweep.pop("env")
    if isinstance(samples := sweep.get("trials"), int) and samples > 1 and "seed" not in config:
        # RLlib's samples differ by their random seeds, while a sweep's trials share one.
        sweep["space"]["seed"] = {"grid": list(range(sweep.pop("trials")))}

    if problems := problems + _other_problems(sweep | dict(overrides), problems):
        raise ConfigError("\n".join(problems))
    return sweep


def _read_stop(stop: dict[str, Any], sweep: dict[str, Any]) -> list[str]:
    problems = []
    limits = sweep["stop"] = {}
    for key, value in flatten(stop, "/").items():
        name = key.rpartition("/")[2]
        if name in _STEPS:
            sweep["timesteps"] = value
        elif name in _LIMITS:
            limits[_LIMITS[name]] = value
        elif name in _RETURNS:
            limits["score"] = value
            evaluates = sweep["config"]["evaluation_interval"]
            if key.startswith("evaluation/") and not evaluates:
                problems.append(f"stop.{key}: needs config.evaluation_interval.")
            elif evaluates and not key.startswith("evaluation/"):
                _note(f"stop.{key} goes by the evaluation's return, since the config evaluates.")
        else:
            problems.append(f"stop.{key}: a trial stops only by steps, return, time or iterations.")
    return problems


def _other_problems(sweep: dict[str, Any], found: list[str]) -> list[str]:
    """Collects all remaining problems, since parsing stops at the first."""
    try:
        settings = SweepSettings.parse(sweep)
    except ConfigError as error:
        return str(error).splitlines()
    config = with_values(settings.config, typical_values(settings.ranges))
    parse = partial(config_class(settings.algorithms[0]).parse, config, warn=False)
    problems = [f"config.{problem}" for problem in _problems(parse)]
    if (found or problems) and not settings.imports:  # which have yet to register theirs
        for env in settings.grid["env"].values if "env" in settings.grid else [settings.env]:
            problems += _problems(partial(find_creator, env))
    return problems


def _problems(check: Callable[[], Any]) -> list[str]:
    try:
        check()
    except ConfigError as error:
        return str(error).splitlines()
    return []


def _note(message: str) -> None:
    warnings.warn(message, ConfigWarning, stacklevel=2)
