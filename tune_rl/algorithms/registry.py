"""The table of algorithms. It holds only names, so that each look-up imports no more than it needs.

Every function also takes `module:Class`, which names a user's subclass of `Trainer`. In a sweep,
`module:function` names a user's training function.
"""

import importlib
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from tune_rl.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from tune_rl.config.base import AlgorithmConfig
    from tune_rl.policies.policy import Policy
    from tune_rl.training.trainer import Trainer


class Algorithm(NamedTuple):
    family: str  # a folder here, with the modules `trainers`, `config`, `policy` and `space`
    trainer: str
    config: str
    policy: str
    other_names: tuple[str, ...] = ()


ALGORITHMS = {
    "apex": Algorithm("q_learning", "ApexTrainer", "ApexConfig", "QPolicy", ("adqn", "apex_dqn")),
    "dqn": Algorithm("q_learning", "DQNTrainer", "DQNConfig", "QPolicy"),
    "rainbow": Algorithm("q_learning", "RainbowTrainer", "RainbowConfig", "QPolicy", ("rdqn",)),
    "ppo": Algorithm("actor_critic", "PPOTrainer", "PPOConfig", "PPOPolicy"),
    "a2c": Algorithm("actor_critic", "A2CTrainer", "A2CConfig", "A2CPolicy"),
    "impala": Algorithm("actor_critic", "ImpalaTrainer", "ImpalaConfig", "ImpalaPolicy"),
    "sac": Algorithm("continuous", "SACTrainer", "SACConfig", "SACPolicy"),
    "td3": Algorithm("continuous", "TD3Trainer", "TD3Config", "TD3Policy"),
    "apex_td3": Algorithm("continuous", "ApexTD3Trainer", "ApexTD3Config", "TD3Policy"),
}


def algorithm_name(name: str) -> str:
    """A built-in's name, however it was capitalised or hyphenated; `module:Class` as it is."""
    if isinstance(name, str) and ":" in name:
        if not all(part.isidentifier() for part in name.replace(":", ".", 1).split(".")):
            raise ConfigError(
                f"algorithm: {name!r} is not of the form module:Class or module:function."
            )
        return name
    plain = _plain(str(name))
    for known, algorithm in ALGORITHMS.items():
        if plain in map(_plain, (known, *algorithm.other_names)):
            return known
    hint = did_you_mean(plain, ALGORITHMS) or f" Choose from {', '.join(ALGORITHMS)}."
    raise ConfigError(f"algorithm: there is no {name!r}.{hint}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def family_module(name: str, module: str) -> ModuleType:
    """A module in the folder of a built-in algorithm."""
    return importlib.import_module(f"tune_rl.algorithms.{ALGORITHMS[name].family}.{module}")


def get_trainer(name: str) -> type["Trainer"]:
    """The trainer class for a name such as `"PPO"`, `"apex"`, `"Ape-X"` or `"module:Class"`."""
    return _built_in(name, "trainers", "trainer") or _users_trainer(name)


def config_class(name: str) -> type["AlgorithmConfig"]:
    if training_function(name):
        from tune_rl.config.function import FunctionConfig  # pydantic is slow to import

        return FunctionConfig
    return _built_in(name, "config", "config") or _users_trainer(name).config_class


def training_function(name: str) -> Callable[[dict[str, Any]], Any] | None:
    """The function that `module:function` names; `None` for any other algorithm."""
    found = _users_object(name) if ":" in str(name) else None
    return found if callable(found) and not isinstance(found, type) else None


def policy_class(name: str) -> type["Policy"]:
    return _built_in(name, "policy", "policy") or _users_trainer(name).policy_class


def _built_in(name: str, module: str, column: str) -> Any:
    """The class in that column of the table; `None` for `module:Class`."""
    if (name := algorithm_name(name)) not in ALGORITHMS:
        return None
    return getattr(family_module(name, module), getattr(ALGORITHMS[name], column))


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
    found = _users_object(name)
    if not (isinstance(found, type) and issubclass(found, pkgutil.resolve_name("tune_rl:Trainer"))):
        raise ConfigError(f"algorithm: {name!r} is not a subclass of tune_rl.Trainer.")
    trainer: type[Trainer] = found
    for part in ("config_class", "policy_class", "optimizer_class"):
        if not isinstance(getattr(trainer, part, None), type):
            raise ConfigError(f"algorithm: {name!r} must set {part} to a class.")
    return trainer
