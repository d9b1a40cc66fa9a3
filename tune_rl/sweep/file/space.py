"""Completes a sweep's space: the default one, the lengths of schedules, and one spelling."""

from collections.abc import Mapping
from typing import Any

from tune_rl.algorithms.registry import config_class
from tune_rl.config.dicts import MISSING, covers, flatten, look_up, to_json
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.search.checks import (
    ineffective_ranges,
    refuse_ineffective,
    typical_values,
    with_schedule_steps,
)
from tune_rl.search.domains import split_space, with_values
from tune_rl.search.spaces import default_space
from tune_rl.sweep.file.settings import SweepSettings


def with_space(settings: SweepSettings) -> SweepSettings:
    """Fills in the default space and schedule lengths, and spells all values one way."""
    parser = config_class(settings.algorithms[0])
    config, ranges = settings.config, settings.space
    if ranges is None:
        config, ranges = _default_space(settings, config)
    config, ranges = with_schedule_steps(config, ranges, settings.timesteps)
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
    fixed, ranges = split_space(default_space(settings.algorithms[0], settings.timesteps))
    if exploration not in (MISSING, fixed.get("exploration_config.type")):
        given["exploration_config"] = None

    def is_free(key: str) -> bool:
        return not any(covers(name, key) or covers(key, name) for name in given)

    config = with_values(config, {key: value for key, value in fixed.items() if is_free(key)})
    ranges = {key: span for key, span in ranges.items() if is_free(key)}
    config, ranges = with_schedule_steps(config, ranges, settings.timesteps)
    try:
        idle = ineffective_ranges(config_class(settings.algorithms[0]), config, ranges)
    except ConfigError:
        idle = {}  # raised again by the caller, which says where
    return config, {key: span for key, span in ranges.items() if key not in idle}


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
