"""The table of algorithms. Looking up a config imports no Ray."""

import pkgutil
from typing import TYPE_CHECKING

from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from tune_rl.training.trainer import Trainer

_PREFIXES = {
    "apex": "Apex",
    "dqn": "DQN",
    "rainbow": "Rainbow",
    "ppo": "PPO",
    "a2c": "A2C",
    "impala": "Impala",
}
ALGORITHMS = list(_PREFIXES)
_OTHER_NAMES = {"adqn": "apex", "apexdqn": "apex", "rdqn": "rainbow"}


def algorithm_name(name: str) -> str:
    """The canonical name of an algorithm, however it was capitalised or hyphenated."""
    plain = "".join(filter(str.isalnum, str(name).lower()))
    plain = _OTHER_NAMES.get(plain, plain)
    if plain not in _PREFIXES:
        hint = did_you_mean(plain, _PREFIXES) or f" Choose from {', '.join(_PREFIXES)}."
        raise ConfigError(f"algorithm: there is no {name!r}.{hint}")
    return plain


def config_class(name: str) -> type[AlgorithmConfig]:
    found: type[AlgorithmConfig] = pkgutil.resolve_name(
        f"tune_rl.config:{_PREFIXES[algorithm_name(name)]}Config"
    )
    return found


def get_trainer(name: str) -> type["Trainer"]:
    """The trainer class for a name such as `"PPO"`, `"apex"` or `"Ape-X"`."""
    found: type[Trainer] = pkgutil.resolve_name(f"tune_rl:{_PREFIXES[algorithm_name(name)]}Trainer")
    return found
