"""Finds out, before any trial starts, whether a space's values are valid and take effect."""

from collections.abc import Iterator, Mapping
from typing import Any

from tune_rl.config.dicts import covers
from tune_rl.config.keys import canonical_key, is_mutable
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.search.domains import with_values

# Not the middle: a float range over a key that takes whole numbers must show as one.
_TYPICAL_POSITION = 0.4321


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
    for key, reason in ineffective_ranges(config_class, base, ranges).items():
        raise ConfigError(f"{key}: is searched, but would have no effect: {reason.rstrip('.')}.")


def refuse_immutable(ranges: Mapping[str, Range]) -> None:
    for key in ranges:
        if not is_mutable(key):
            raise ConfigError(
                f"{key}: cannot change while a trial trains, so PBT cannot mutate it. "
                "Give it a fixed value."
            )


def _probes(ranges: Mapping[str, Range]) -> Iterator[dict[str, Any]]:
    typical = typical_values(ranges)
    yield typical
    for key, span in ranges.items():
        for value in span.extremes:
            yield typical | {key: value}
