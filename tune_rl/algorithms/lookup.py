"""Finds an algorithm's classes by its name: a built-in's, or `module:Class` for a user's.

In a sweep, `module:function` names a user's training function.
"""

import importlib
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.registry import ALGORITHMS, algorithm_name, built_in

if TYPE_CHECKING:
    from tune_rl.config.base import AlgorithmConfig
    from tune_rl.policies.policy import Policy
    from tune_rl.training.trainer import Trainer


def get_trainer(name: str) -> type["Trainer"]:
    """Finds a trainer class.

    Args:
        name: Such as `PPO`, `apex` or `Ape-X`; or `module:Class` for your own.

    Returns:
        The class.

    Raises:
        ConfigError: There is no such algorithm.
    """
    return built_in(name, "trainer") or _users_trainer(name)


def config_class(name: str) -> type["AlgorithmConfig"]:
    if training_function(name):
        from tune_rl.config.function import FunctionConfig  # pydantic is slow to import

        return FunctionConfig
    return built_in(name, "config") or _users_trainer(name).config_class


def training_function(name: str) -> Callable[[dict[str, Any]], Any] | None:
    """The function that `module:function` names; `None` for any other algorithm."""
    found = _users_object(name) if ":" in str(name) else None
    return found if callable(found) and not isinstance(found, type) else None


def policy_class(name: str) -> type["Policy"]:
    return built_in(name, "policy") or _users_trainer(name).policy_class


def built_in_base(name: str) -> str | None:
    """The built-in algorithm whose config this one's is, or derives from."""
    lineage = (getattr(base, "algorithm", None) for base in config_class(name).__mro__)
    return next((each for each in lineage if each in ALGORITHMS), None)


def built_in_mutability(key: str) -> bool | None:
    """Whether any built-in algorithm can change the dotted `key` mid-run; `None` if none has it."""
    configs = [config for config in map(config_class, ALGORITHMS) if config.has_key(key)]
    return any(config.is_mutable(key) for config in configs) if configs else None


def _users_object(name: str) -> Any:
    module_name, attribute = algorithm_name(name).split(":")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        missing = isinstance(error, ModuleNotFoundError) and error.name == module_name
        hint = " In a sweep file, list its file under `imports`." if missing else ""
        raise ConfigError(f"algorithm: cannot import {name!r}: {cause}.{hint}") from error
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        hint = did_you_mean(attribute, vars(module))
        raise ConfigError(f"algorithm: {module_name} has no {attribute!r}.{hint}") from None


def _users_trainer(name: str) -> type["Trainer"]:
    from tune_rl.training.trainer import Trainer  # which imports Ray

    found = _users_object(name)
    if not (isinstance(found, type) and issubclass(found, Trainer)):
        raise ConfigError(f"algorithm: {name!r} is not a subclass of tune_rl.Trainer.")
    for part in ("config_class", "policy_class", "optimizer_class"):
        if not isinstance(getattr(found, part, None), type):
            raise ConfigError(f"algorithm: {name!r} must set {part} to a class.")
    return found
