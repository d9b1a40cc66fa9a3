"""Fits a config's schedules to a run of another length."""

from collections.abc import Iterator, Mapping
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import flatten, merge, nest

_USERS_OWN = ("env_config", "custom_model_config", "wrappers")
_WARM_UP = "random_timesteps"  # which stays as it is, like learning_starts


def stretched(given: Mapping[str, Any], parsed: AlgorithmConfig, factor: float) -> dict[str, Any]:
    """`given`, with every schedule `factor` times as long, those that are defaults too."""
    idle = parsed.ineffective_keys()
    defaults = {
        key: value
        for key, value in flatten(parsed.to_dict()).items()
        if key.endswith("_timesteps") and key not in idle and not key.endswith(_WARM_UP)
        if not (key.startswith("multiagent.") or _is_users_own(key))
    }
    config = merge(nest(defaults), given) if factor != 1 else given
    return dict(_stretched(config, factor))


def longest_schedule(config: Mapping[str, Any]) -> int:
    """In steps; 0 with no schedule."""
    ends = [0]
    for key, value in flatten(config).items():
        if key.endswith("schedule.steps") and not _is_users_own(key):
            ends.append(value)
        elif key.endswith("schedule") and value and not _is_users_own(key):
            ends.append(value[-1][0])
    return max(ends)


def _is_users_own(key: str) -> bool:
    return any(part in _USERS_OWN for part in key.split("."))


def _stretched(section: Mapping[str, Any], factor: float) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if key in _USERS_OWN or key.endswith(_WARM_UP):
            pass
        elif key.endswith(("_timesteps", "schedule.steps")) and value:
            value = max(round(value * factor), 1)
        elif key.endswith("schedule") and isinstance(value, list):
            entries = {round(step * factor): entry for step, entry in value}  # two may now meet
            value = [
                [step, dict(_stretched(entry, factor)) if isinstance(entry, dict) else entry]
                for step, entry in entries.items()
            ]
        elif isinstance(value, Mapping):
            value = dict(_stretched(value, factor))
            if key.endswith("schedule") and "steps" in value:
                value["steps"] = max(round(value["steps"] * factor), 1)
        yield key, value
