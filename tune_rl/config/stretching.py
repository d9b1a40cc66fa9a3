"""Fits a config's schedules to a run of another length."""

from collections.abc import Iterator, Mapping
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import flatten, merge, nest
from tune_rl.config.keys import canonical_key

# Each is a list of `[step, value]`, or a dict with `steps`.
SCHEDULES = (
    "lr_schedule",
    "entropy_coeff_schedule",
    "clip_param_schedule",
    "exploration_config.schedule",
    "evaluation_schedule",
    "config_schedule",
)
ANNEALING_STEPS = (
    "exploration_config.epsilon_timesteps",
    "prioritized_replay_beta_annealing_timesteps",
)
_LENGTHS = (*ANNEALING_STEPS, *(f"{schedule}.steps" for schedule in SCHEDULES))


def stretched(given: Mapping[str, Any], parsed: AlgorithmConfig, factor: float) -> dict[str, Any]:
    """`given`, with every schedule `factor` times as long, those that are defaults too."""
    if factor == 1:
        return dict(given)
    in_force, idle = flatten(parsed.to_dict()), parsed.ineffective_keys()
    defaults = {
        key: in_force[key] for key in ANNEALING_STEPS if key in in_force and key not in idle
    }
    return stretched_section(merge(nest(defaults), given), factor)


def longest_schedule(config: Mapping[str, Any]) -> int:
    """In steps; 0 with no schedule."""
    return max(_ends(config), default=0)


def _ends(section: Mapping[str, Any], prefix: str = "") -> Iterator[int]:
    for name, value in section.items():
        key = prefix + str(name)
        if key in SCHEDULES and value:
            yield value["steps"] if isinstance(value, Mapping) else value[-1][0]
        elif isinstance(value, Mapping):
            yield from _ends(value, _prefix_inside(key))


def stretched_section(
    section: Mapping[str, Any], factor: float, prefix: str = ""
) -> dict[str, Any]:
    changed = dict(section)
    for name, value in section.items():
        key = canonical_key(prefix + str(name))
        if key in _LENGTHS and value:
            changed[name] = max(round(value * factor), 1)
        elif key in SCHEDULES and isinstance(value, list):
            changed[name] = _stretched_points(value, factor)
        elif isinstance(value, Mapping):
            changed[name] = stretched_section(value, factor, _prefix_inside(key))
    return changed


def _stretched_points(points: list[Any], factor: float) -> list[list[Any]]:
    by_step = {round(step * factor): value for step, value in points}  # two may now meet
    return [
        [step, stretched_section(value, factor) if isinstance(value, Mapping) else value]
        for step, value in by_step.items()
    ]


def _prefix_inside(key: str) -> str:
    """A policy's overrides are a config of their own."""
    is_overrides = key.startswith("multiagent.policies.") and key.endswith(".config")
    return "" if is_overrides else f"{key}."
