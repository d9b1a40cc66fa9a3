"""Finds out, before any trial starts, whether a space's values are valid and take effect."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tune_rl.config.dicts import MISSING, covers, flatten, look_up, with_values
from tune_rl.config.keys import canonical_key
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError

# Not the middle: a float range over a key that takes whole numbers must show as one.
_TYPICAL_POSITION = 0.4321
_SCHEDULE = re.compile(r".*schedule(?=\.|$)")
_USER_DEFINED_KEYS = re.compile(r"env_config\.|custom_model_config\.")


def typical_values(ranges: Mapping[str, Range]) -> dict[str, Any]:
    return {
        key: span.at(_TYPICAL_POSITION) if span.is_numeric else span.values[0]
        for key, span in ranges.items()
    }


def ineffective_ranges(
    config_class: Any, base: Mapping[str, Any], ranges: Mapping[str, Range]
) -> dict[str, str]:
    """The searched keys that take effect nowhere in the space, with the reasons.

    Raises ConfigError if an end of a range, or one of the options, is not a valid value.
    """
    reasons: dict[str, str] | None = None
    for values in _probes(ranges):
        unused = config_class.parse(with_values(base, values), warn=False).ineffective_keys()
        reasons = {
            key: reason
            for key in (ranges if reasons is None else reasons)
            for name, reason in unused.items()
            if covers(name, canonical_key(key))
        }
    return reasons or {}


def refuse_ineffective(
    config_class: Any, base: Mapping[str, Any], ranges: Mapping[str, Range]
) -> None:
    if reasons := ineffective_ranges(config_class, base, ranges):
        key, reason = next(iter(reasons.items()))
        raise ConfigError(f"{key}: is searched, but would have no effect: {reason.rstrip('.')}.")


def _probes(ranges: Mapping[str, Range]) -> Iterator[dict[str, Any]]:
    typical = typical_values(ranges)
    yield typical
    for key, span in ranges.items():
        for value in span.extremes:
            yield typical | {key: value}


def with_schedule_steps(
    config: dict[str, Any], ranges: dict[str, Range], steps: int
) -> tuple[dict[str, Any], dict[str, Range]]:
    """Gives every schedule that has no length of its own that of the run."""
    keys = [key for key in (*flatten(config), *ranges) if not _USER_DEFINED_KEYS.search(key)]
    for name in dict.fromkeys(found[0] for key in keys if (found := _SCHEDULE.match(key))):
        if span := ranges.get(name):
            options = [{"steps": steps} | v if isinstance(v, dict) else v for v in span.values]
            ranges = ranges | {name: replace(span, values=tuple(options))}
        elif isinstance(look_up(config, name), dict) or any(covers(name, key) for key in ranges):
            if isinstance(look_up(config, name), list):
                raise ConfigError(f"space.{name}: config gives it as a list, which has no keys.")
            if look_up(config, f"{name}.steps") is MISSING and f"{name}.steps" not in ranges:
                config = with_values(config, {f"{name}.steps": steps})
    return config, ranges
