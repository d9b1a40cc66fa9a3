"""Gives an environment's process what a script has set on the user's modules and classes.

That process imports the modules anew, which would undo a line such as `plant.GRAVITY = 3`. What
an environment itself changes there is the state of its simulator, and each process has its own.
"""

import contextlib
import dataclasses
import enum
import itertools
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence, Sized
from numbers import Number
from types import FunctionType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from tune_rl.envs.in_place import updated
from tune_rl.envs.users_code import users_modules

Place = tuple[str, ...]  # a module's name, and then attributes' names or a dict's key
Settings = dict[Place, bytes]

_PLAIN = (type(None), Number, str, bytes, np.generic, enum.Enum, os.PathLike)
_MAX_DEPTH = 6
_SMALL = 100  # entries. Anything larger is a table, and counts only as a whole.
_STATE: set[Place] = set()


def module_settings() -> Settings:
    return _pickled(_values())


def _pickled(values: Mapping[Place, Any]) -> Settings:
    settings = {}
    for place, value in values.items():
        if place not in _STATE:
            with contextlib.suppress(TypeError, pickle.PicklingError):
                settings[place] = cloudpickle.dumps(value)
    return settings


class SettingsWatcher:
    """Finds what is set on some modules later on, as by a curriculum between iterations."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = modules
        self._seen = _fingerprints(_values(self._modules))

    def changes(self) -> Settings:
        values = _values(self._modules)
        before, self._seen = self._seen, _fingerprints(values)
        return _pickled({at: values[at] for at in values if before.get(at) != self._seen[at]})


def differ(settings: Settings) -> bool:
    """Whether any would change a module that this process has imported."""
    own = module_settings()
    return any(own.get(place) != settings[place] for place in settings if place[0] in sys.modules)


def apply_settings(settings: Settings) -> Settings:
    """Returns those of the modules that have not been imported."""
    for place, pickled in settings.items():
        name, *path, last = place
        if name not in sys.modules or place in _STATE:
            continue
        owner: Any = sys.modules[name]
        for part in path:
            owner = getattr(owner, part, None)
        if owner is None:  # a fresh import has no such part
            continue
        own = (owner if isinstance(owner, dict) else vars(owner)).get(last)
        value = pickle.loads(pickled)
        value = updated(own, own, value) if _is_data(own) else value
        if isinstance(owner, dict):
            owner[last] = value
        elif value is not own or not hasattr(owner, last):
            setattr(owner, last, value)
    return {place: value for place, value in settings.items() if place[0] not in sys.modules}


@contextlib.contextmanager
def noting_state() -> Iterator[None]:
    """For a block in which only an environment runs."""
    before = _fingerprints(_values())
    try:
        yield
    finally:
        after = _fingerprints(_values())
        _STATE.update(place for place in after if before.get(place) != after[place])


def _fingerprints(values: Mapping[Place, Any]) -> dict[Place, Any]:
    return {place: _fingerprint(value) for place, value in values.items()}


def _fingerprint(value: Any) -> Any:
    """A large array or table would take too long to read."""
    size = value.size if _is_bulk(value) else len(value) if isinstance(value, Sized) else 0
    if size <= _SMALL and not callable(value):
        with contextlib.suppress(Exception):  # as for a class that was defined in a function
            return pickle.dumps(value)
    return id(value), size


def _values(modules: Sequence[str] | None = None) -> dict[Place, Any]:
    names = [name for name, _ in users_modules()] if modules is None else modules
    loaded = ((name, vars(sys.modules[name])) for name in names if name in sys.modules)
    return dict(item for name, members in loaded for item in _within((name,), members))


def _within(place: Place, members: Mapping[str, Any]) -> Iterator[tuple[Place, Any]]:
    for name, value in list(members.items()):
        own = (*place, name)
        if name.startswith("__"):
            continue
        if isinstance(value, type | FunctionType):
            is_at_home = (value.__module__, *value.__qualname__.split(".")) == own
            if isinstance(value, FunctionType) and not is_at_home:
                yield own, value
            elif isinstance(value, type) and is_at_home and not issubclass(value, enum.Enum):
                yield from _within(own, vars(value))
            continue
        if _is_data(value):
            yield own, value
        if type(value) is dict and len(value) <= _SMALL:  # it may hold both settings and state
            parts = ((key, part) for key, part in value.items() if isinstance(key, str))
            yield from (((*own, key), part) for key, part in parts if _is_data(part))


def _is_bulk(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # whoever made a table imported it
    is_table = pandas and isinstance(value, pandas.DataFrame | pandas.Series)
    return bool(is_table) or type(value) is np.ndarray


def _is_data(value: Any, depth: int = 0) -> bool:
    """Unlike a connection or a simulator, it means the same in another process."""
    if isinstance(value, _PLAIN) or _is_bulk(value):
        return True
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        value = getattr(value, "__dict__", None)
    if depth == _MAX_DEPTH or type(value) not in (dict, list, tuple, set, frozenset):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return all(_is_data(part, depth + 1) for part in itertools.islice(parts, _SMALL))
