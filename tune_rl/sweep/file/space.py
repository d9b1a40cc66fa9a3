"""Checks a sweep's config and space together, and gives their values one spelling."""

from collections.abc import Mapping
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING, covers, look_up, to_json, with_values
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.search.space.checks import refuse_ineffective, typical_values, with_schedule_steps


def checked_space(
    algorithm: str, given: dict[str, Any], ranges: dict[str, Range], steps: int
) -> tuple[dict[str, Any], dict[str, Range]]:
    """The config stays the default's, and so does not get the length of a searched schedule."""
    parser = config_class(algorithm)
    config, ranges = with_schedule_steps(given, ranges, steps)
    try:
        refuse_ineffective(parser, config, ranges)
    except ConfigError as error:
        problems = [_with_section(line, ranges) for line in str(error).splitlines()]
        raise ConfigError("\n".join(problems)) from None

    def as_parsed(key: str, value: Any) -> Any:
        probe = with_values(config, typical_values(ranges) | {key: value})
        return _with_parsed_types(value, look_up(parser.parse(probe, warn=False).to_dict(), key))

    typical = parser.parse(with_values(config, typical_values(ranges)), warn=False).to_dict()
    space = dict(sorted(ranges.items()))
    for key, span in space.items():
        if not span.is_numeric:
            space[key] = Range(span.kind, tuple(as_parsed(key, value) for value in span.values))
    return _with_parsed_types(given, typical), space


def _with_section(problem: str, ranges: Mapping[str, Range]) -> str:
    """A problem with a config key, saying which section of the file that key is in."""
    key = problem.partition(":")[0]
    if not any(covers(key, other) or covers(other, key) for other in ranges):
        return f"config.{problem}"
    whole = key in ranges and "valid integer" in problem and ranges[key].is_numeric
    return f"space.{problem}" + (" Use randint or lograndint." if whole else "")


def _with_parsed_types(given: Any, parsed: Any) -> Any:
    """`given` with the types that parsing gave its values: "1e5" becomes 100000."""
    if isinstance(given, dict) and isinstance(parsed, dict):
        return {
            key: _with_parsed_types(value, parsed.get(key, MISSING)) for key, value in given.items()
        }
    return given if parsed is MISSING or isinstance(parsed, dict) else to_json(parsed)
