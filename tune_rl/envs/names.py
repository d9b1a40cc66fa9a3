"""The classes and functions that a config names as text, such as `plant:Kettle`."""

import importlib
import os
import re
import sys
from types import ModuleType
from typing import Any

from tune_rl.envs.users_code import note_folder
from tune_rl.errors import ConfigError, did_you_mean

# What the driver found for these names, in a process that may be unable to import them.
NAMED: dict[str, Any] = {}


def split_name(name: str) -> tuple[str, str]:
    """The module and attribute of `module:name` or `module.name`. Any other has no module."""
    module, colon, attribute = name.partition(":")
    if colon:
        return module, attribute
    if all(part.isidentifier() for part in name.split(".")):
        module, _, attribute = name.rpartition(".")
        return module, attribute
    return "", name


def as_import_name(saved: str) -> str:
    """`module:Name` for a class, as Tune's files or a journal spell one. Other text stays."""
    return re.sub(r"^<(?:class ')?([\w.]+)\.(\w+)'?>$", r"\1:\2", saved)


def find_named(name: Any, key: str, default_module: str = "") -> Any:
    """What `name` stands for, or `name` itself if it is no text. Errors name the config's `key`."""
    if not isinstance(name, str):
        return name
    module_name, attribute = split_name(name)
    if name in NAMED and module_name not in sys.modules:
        return NAMED[name]
    if not (module_name or default_module):
        raise ConfigError(f"{key}: expected `module:Name`, got {name!r}.")
    module = import_module(module_name or default_module, name, key)
    if not callable(found := getattr(module, attribute, None)):
        hint = did_you_mean(attribute, dir(module))
        raise ConfigError(f"{key}: {module.__name__} has no class or function {attribute!r}.{hint}")
    return found


def import_module(module_name: str, name: str, key: str) -> ModuleType:
    """As Python would, or else from the current folder."""
    sys.path.append(here := os.getcwd())
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
    except Exception as error:
        hint = " Name the module without .py." if module_name.endswith(".py") else ""
        raise ConfigError(
            f"{key}: cannot import {name!r}: {type(error).__name__}: {error}.{hint}"
        ) from error
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)]
    note_folder(module)
    return module
