"""Nested configs as plain data: dotted keys, merging, and a JSON form."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tune_rl.errors import ConfigError

MISSING = object()


class DefaultConfig(dict[str, Any]):
    """A default config, whose `copy()` is deep so that editing a copy leaves it alone."""

    def copy(self) -> "DefaultConfig":
        return copy.deepcopy(self)


def flatten(
    nested: Mapping[str, Any],
    separator: str = ".",
    is_leaf: Callable[[Any], bool] = lambda _: False,
) -> dict[str, Any]:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`. Lists and empty dicts are always leaves."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and value and not is_leaf(value):
            for rest, leaf in flatten(value, separator, is_leaf).items():
                flat[f"{key}{separator}{rest}"] = leaf
        else:
            flat[str(key)] = value
    return flat


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Dotted keys apply on top of plain ones."""
    nested = {key: value for key, value in dotted.items() if "." not in str(key)}
    for key, value in dotted.items():
        if "." in str(key):
            first, rest = key.split(".", 1)
            section = nested.get(first)
            if section is not None and not isinstance(section, Mapping):
                raise ConfigError(f"{key}: {first} is {section!r}, which has no keys.")
            nested[first] = merge(section or {}, nest({rest: value}))
    return nested


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `overrides` on top: a dict merges into a dict, anything else replaces."""
    merged = dict(base)
    for key, value in overrides.items():
        both_dicts = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_dicts else value
    return merged


def look_up(config: Any, key: str) -> Any:
    """The value at a dotted key, or `MISSING`."""
    for name in key.split("."):
        if not isinstance(config, Mapping) or name not in config:
            return MISSING
        config = config[name]
    return config


def covers(key: str, other: str) -> bool:
    """Whether the dotted key `other` is `key` or lies under it."""
    return other == key or other.startswith(f"{key}.")


def to_json(value: Any) -> Any:
    """`value` as JSON data. Functions, classes and other objects leave only their names."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"<{named.__module__}.{named.__qualname__}>"
