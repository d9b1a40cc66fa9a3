"""Nested configs as plain data: dotted keys, merging, and a JSON form."""

import ast
import contextlib
import copy
import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from tune_rl.errors import ConfigError

MISSING = object()
MAX_DEPTH = 20

# The keys inside these are the user's own, so a dot in one is just a character.
_OPAQUE = ("env_config", "custom_model_config", "policies", "policy_mapping", "tags", "constraints")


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


def nest(dotted: Mapping[str, Any], strict: bool = False, prefix: str = "") -> dict[str, Any]:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`. Dotted keys apply on top of plain ones.

    `strict` is for sweep files: every level may have dotted keys, and a key given both ways is a
    duplicate. Errors name keys with `prefix` before them.
    """
    if prefix.count(".") >= MAX_DEPTH:
        raise too_deep()
    nested: dict[str, Any] = {}
    for key, value in sorted(dotted.items(), key=lambda item: "." in str(item[0])):
        name, dot, rest = str(key).partition(".")
        if dot:
            if not isinstance(section := nested.get(name), Mapping | None):
                raise ConfigError(f"{prefix}{key}: {name} is {section!r}, which has no keys.")
            value = nest({rest: value}, strict, f"{prefix}{name}.")
        elif strict and isinstance(value, Mapping) and name not in _OPAQUE:
            value = nest(value, strict, f"{prefix}{name}.")
        nested = merge(nested, {name: value}, strict, prefix)
    return nested


def merge(
    base: Mapping[str, Any], overrides: Mapping[str, Any], strict: bool = False, prefix: str = ""
) -> dict[str, Any]:
    """`base` with `overrides` on top: a dict merges into a dict, anything else replaces.

    With `strict`, replacing is an error, which names the key with `prefix` before it.
    """
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            value = merge(merged[key], value, strict, f"{prefix}{key}.")
        elif strict and key in merged:
            raise ConfigError(f"{prefix}{key}: duplicate key.")
        merged[key] = value
    return merged


def with_values(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` with dotted keys set."""
    return merge(config, nest(values))


def too_deep() -> ConfigError:
    return ConfigError(f"is nested deeper than the limit of {MAX_DEPTH} levels.")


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


def to_json(
    value: Any, *, allow_nan: bool = True, default: Callable[[str, Any], Any] | None = None
) -> Any:
    """`value` as JSON data that is the same in every process.

    A key such as 0 becomes "<key 0>", which `restore_keys` undoes. Without `allow_nan`, what is
    not finite becomes None. Any other object leaves only its name, like "<module.Name>", unless
    `default(dotted_key, object)` gives something in its place.
    """

    def convert(key: str, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, Integral):
            return int(value)
        if isinstance(value, Real):
            return float(value) if allow_nan or math.isfinite(value) else None
        if isinstance(value, Mapping):
            return {_json_key(k): convert(f"{key}.{k}".lstrip("."), v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [convert(key, item) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if default:
            return convert(key, default(key, value))
        if isinstance(value, set | frozenset):
            return sorted((convert(key, item) for item in value), key=str)
        return _name_of(value)

    return convert("", value)


def _name_of(value: Any) -> str:
    # Not repr(): it often holds an address, which would look like a change after a restart.
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"<{named.__module__}.{named.__qualname__}>"


def restore_keys(value: Any) -> Any:
    """`value` with the keys that `to_json` spelt as text back as they were."""
    if type(value) in (dict, DefaultConfig):  # the user's own containers keep their class
        return {_original_key(key): restore_keys(item) for key, item in value.items()}
    return [restore_keys(item) for item in value] if type(value) is list else value


def is_plain_key(key: Any) -> bool:
    """Whether `restore_keys` gives it back."""
    return bool(_original_key(_json_key(key)) == key)


def _json_key(key: Any) -> str:
    key = key.item() if isinstance(key, np.generic) else key
    if key is None or type(key) in (bool, int, float, tuple):
        return f"<key {key!r}>"
    return _name_of(key) if callable(key) else str(key)


def _original_key(key: Any) -> Any:
    if isinstance(key, str) and key.startswith("<key ") and key.endswith(">"):
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(key.removeprefix("<key ").removesuffix(">"))
    return key
