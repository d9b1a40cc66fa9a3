"""The user's own data in `env_config` and `wrappers`, as text that JSON keeps. Nothing is pickled.

What JSON would lose or change is packed into a string: `<tuple [1, 2]>`. A string is a leaf to
everything that merges, flattens or logs a config. A long one is stored once, under its hash, and
the config has only `<stored DataFrame 3fa9...>`, so that no journal line or tracker gets the bulk.
"""

import base64
import contextlib
import datetime
import hashlib
import io
import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tune_rl.config.dicts import is_plain_key, to_json
from tune_rl.errors import ConfigError

# The texts that this process has packed or read, by their references.
STORED: dict[str, str] = {}

_LONGEST_INLINE = 400
_USERS_OWN = re.compile(r"(^|\.)(env_config|wrappers)(\.|$)")
_REFERENCE = re.compile(r"<stored \w+ [0-9a-f]{32}>")
_PACKED = re.compile(r"<(\w+) (\[.*\])>", re.DOTALL)


def pack(config: Any, stored: dict[str, str] = STORED) -> Any:
    """A config or a sweep's settings, ready for `to_json`. What has no text form is left as is."""

    def convert(key: str, value: Any, in_list: bool) -> Any:
        # A sequence right under a key of `space` is a range's, and `wrappers` is itself a list.
        is_data = (in_list or not key.startswith("space.")) and not key.endswith("wrappers")
        if is_data and _USERS_OWN.search(key) and not _is_plain(value):
            with contextlib.suppress(TypeError):
                return _shortened(_text(value), type(value).__name__, stored)
        if isinstance(value, Mapping):
            return {k: convert(f"{key}.{k}".lstrip("."), v, in_list) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [convert(key, item, True) for item in value]
        return value

    return convert("", config, False)


def unpack(value: Any, key: str) -> Any:
    """The data that `pack` was given, as new objects. An error names `key`."""
    if type(value) is dict:
        return {name: unpack(item, f"{key}.{name}") for name, item in value.items()}
    if type(value) is list and any(isinstance(item, str | list | dict) for item in value):
        return [unpack(item, key) for item in value]
    if not isinstance(value, str):
        return value
    if _REFERENCE.fullmatch(value) and value not in STORED:
        raise ConfigError(
            f"{key}: {value} stands for data that only its sweep's folder or checkpoint holds. "
            "Put the data itself here, or start from that folder."
        )
    try:
        return _read(STORED.get(value, value))
    except (ValueError, TypeError, OSError) as error:
        raise ConfigError(f"{key}: cannot read {value:.80}: {error}") from error


def references_in(packed: Any) -> list[str]:
    if isinstance(packed, str):
        return [packed] if _REFERENCE.fullmatch(packed) else []
    return [name for part in parts_of(packed) for name in references_in(part)]


def parts_of(packed: Any) -> list[Any]:
    """The values of a plain dict or list. Anything else has none."""
    if type(packed) is dict:
        return list(packed.values())
    return packed if type(packed) is list else []


def stored_for(packed: Any, stored: Mapping[str, str] = STORED) -> dict[str, str]:
    """The part of `stored` that `packed` refers to, which must travel with it."""
    return {name: stored[name] for name in references_in(packed) if name in stored}


def config_with_data(config: Mapping[str, Any]) -> dict[str, Any]:
    """A manifest's `config` and `data`, and the `objects` of which it has only the name."""
    stored, objects = dict(STORED), list[str]()

    def named(key: str, value: Any) -> Any:
        saved = to_json(value)
        if isinstance(saved, str):
            objects.append(saved)
        return saved

    packed = to_json(pack(config, stored), default=named)
    return {"config": packed, "data": stored_for(packed, stored), "objects": sorted(set(objects))}


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(is_plain_key, value))
    if isinstance(value, np.generic):
        return value.dtype.kind in "biufU"
    return isinstance(value, str | int | float | list | None)


def _shortened(text: str, kind: str, stored: dict[str, str]) -> str:
    if len(text) <= _LONGEST_INLINE:
        return text
    reference = f"<stored {kind} {hashlib.sha256(text.encode()).hexdigest():.32}>"
    stored[reference] = text
    return reference


def _text(value: Any) -> str:
    kind, parts = _taken_apart(value)
    return f"<{kind} {json.dumps([_part(part) for part in parts])}>"


def _part(value: Any) -> Any:
    if isinstance(value, list):
        return [_part(item) for item in value]
    return to_json(value) if _is_plain(value) and not isinstance(value, Mapping) else _text(value)


def _taken_apart(value: Any) -> tuple[str, Any]:
    """A kind in `_BUILDERS`, and the arguments for it. Raises TypeError if there is none."""
    pandas = sys.modules.get("pandas")  # whoever made a table imported it
    kind = type(value)
    if kind is tuple:
        return "tuple", value
    if kind in (set, frozenset):
        return kind.__name__, sorted(value, key=repr)
    if kind is range:
        return "range", (value.start, value.stop, value.step)
    if kind in (datetime.date, datetime.datetime) or (pandas and kind is pandas.Timestamp):
        return kind.__name__, [value.isoformat()]
    if kind is bytes:
        return "bytes", [base64.b64encode(value).decode()]
    if isinstance(value, Path):
        return "Path", [str(value)]
    if isinstance(value, Mapping):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, np.generic):
        return "scalar", [np.asarray(value)]
    if kind in (np.ndarray, np.memmap):
        if value.dtype == object or (value.size <= 32 and value.dtype.kind in "biufU"):
            return "array", (str(value.dtype), list(value.shape), value.ravel().tolist())
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return "npy", [file.getvalue()]
    if pandas and kind is pandas.Series:
        return "Series", (value.to_frame("values"), value.name)
    if pandas and kind is pandas.DataFrame:
        import pyarrow as pa

        # Arrow has only text for the names of columns.
        table = value.set_axis([str(number) for number in range(value.shape[1])], axis=1)
        with contextlib.suppress(ValueError, NotImplementedError):  # a column of mixed objects
            arrow = pa.ipc.serialize_pandas(table).to_pybytes()
            return "DataFrame", (arrow, list(value.columns), list(value.columns.names))
    raise TypeError(kind)


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [_read(item) for item in value]
    found = _PACKED.fullmatch(value) if isinstance(value, str) else None
    if not found or found[1] not in _BUILDERS:
        return value
    return _BUILDERS[found[1]](*_read(json.loads(found[2])))


def _array(dtype: str, shape: list[int], values: list[Any]) -> Any:
    return np.fromiter(values, dtype, len(values)).reshape(shape)


def _table(arrow: bytes, columns: list[Any], names: list[Any]) -> Any:
    import pandas as pd
    import pyarrow as pa

    table = pa.ipc.deserialize_pandas(arrow)
    return table.set_axis(pd.Index(columns).set_names(names), axis=1)


def _timestamp(text: str) -> Any:
    import pandas as pd

    return pd.Timestamp(text)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *pairs: dict(pairs),
    "range": range,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "Timestamp": _timestamp,
    "bytes": base64.b64decode,
    "Path": Path,
    "scalar": lambda array: array[()],
    "array": _array,
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
    "Series": lambda table, name: table["values"].rename(name),
    "DataFrame": _table,
}
