"""Reads the file of a W&B sweep as a sweep file. The algorithm and `env` come from elsewhere."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

from tune_rl.errors import ConfigError, ConfigWarning

_SEARCHERS = {"grid": "random", "random": "random", "bayes": "optuna"}
_KINDS = {
    "uniform": "uniform",
    "int_uniform": "randint",
    "log_uniform": "loguniform",
    "log_uniform_values": "loguniform",
    "q_uniform": "quniform",
    "q_log_uniform": "qloguniform",
    "q_log_uniform_values": "qloguniform",
}
_RENAMED = {"name": "name", "run_cap": "trials"}
_UNUSED = {
    **dict.fromkeys(("program", "command", "description"), "tune-rl runs the trials itself"),
    **dict.fromkeys(("project", "entity"), "afterwards, tune-rl sync --wandb logs to W&B"),
}


def is_wandb_file(data: Any) -> bool:
    return isinstance(data, dict) and "parameters" in data and "method" in data


def from_wandb_file(data: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    if missing := [key for key in ("algorithm", "env") if key not in {**data, **overrides}]:
        flags = " and ".join(f"--{key}" for key in missing)
        raise ConfigError(f"is a W&B sweep file, which needs {flags} beside it.")
    rest = dict(data)
    if (method := str(rest.pop("method"))) not in _SEARCHERS:
        raise ConfigError(f"method: W&B's are {', '.join(_SEARCHERS)}, not {method!r}.")
    sweep: dict[str, Any] = {"searcher": _SEARCHERS[method], "space": {}, "config": {}}
    _read_parameters(rest.pop("parameters"), "", sweep, "grid" if method == "grid" else "choice")
    if isinstance(rest.get("metric"), dict):
        metric = rest.pop("metric")
        sweep["metric"] = metric.get("name")
        sweep["mode"] = "max" if metric.get("goal") == "maximize" else "min"  # W&B's default
        if "target" in metric:
            raise ConfigError("metric.target: W&B's is not supported. Use stop: {score: ...}.")
    if rest.pop("early_terminate", None):
        sweep["scheduler"] = "asha"
        message = "early_terminate becomes ASHA, whose rungs follow from timesteps."
        warnings.warn(message, ConfigWarning, stacklevel=2)
    for key, value in rest.items():
        if key in _UNUSED:
            message = f"{key} is W&B's, and has no effect: {_UNUSED[key]}."
            warnings.warn(message, ConfigWarning, stacklevel=2)
        elif key in sweep:
            raise ConfigError(f"{key}: a W&B sweep file sets this by its own keys.")
        else:
            sweep[_RENAMED.get(key, key)] = value
    return sweep


def _read_parameters(parameters: Any, prefix: str, sweep: dict[str, Any], listed: str) -> None:
    if not isinstance(parameters, dict):
        raise ConfigError(f"parameters: must hold keys and values, not {parameters!r}.")
    for name, given in parameters.items():
        key = f"{prefix}{name}"
        spec = dict(given) if isinstance(given, dict) else {}
        distribution = spec.pop("distribution", None)
        if set(spec) == {"parameters"}:
            _read_parameters(spec["parameters"], f"{key}.", sweep, listed)
        elif set(spec) == {"value"}:
            sweep["config"][key] = spec["value"]
        elif set(spec) == {"values"}:
            sweep["space"][key] = {listed: spec["values"]}
        elif span := _range(distribution, spec):
            sweep["space"][key] = span
        else:
            raise ConfigError(
                f"parameters.{key}: cannot use {given!r}. Of W&B's forms, this takes value, "
                f"values, and min and max with {', '.join(_KINDS)}."
            )


def _range(distribution: Any, spec: dict[str, Any]) -> dict[str, list[float]] | None:
    ends = [spec.get("min"), spec.get("max")]
    numbers: list[Any] = [end for end in ends if isinstance(end, int | float)]
    whole = all(isinstance(end, int) for end in ends)
    distribution = str(distribution or ("int_uniform" if whole else "uniform"))
    kind = _KINDS.get(distribution, "")
    steps = [spec.get("q", 1)] if kind.startswith("q") else []
    known_keys = {"min", "max", "q"} if steps else {"min", "max"}
    if not kind or len(numbers) < 2 or set(spec) - known_keys:
        return None
    if distribution.endswith("log_uniform"):  # its ends are logarithms
        numbers = [math.exp(min(end, 700)) for end in numbers]
    if kind == "randint":  # W&B's holds its upper end
        numbers[1] += 1
    if steps and all(isinstance(each, int) for each in (*numbers, *steps)):
        kind = kind.replace("uniform", "randint")
    return {kind: [*numbers, *steps]}
