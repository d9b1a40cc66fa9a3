"""Typed configs, checked before any work starts."""

from tune_rl.config.actor_critic import A2CConfig, ImpalaConfig, PPOConfig
from tune_rl.config.actor_critic import ActorCriticConfig as ActorCriticConfig
from tune_rl.config.base import AlgorithmConfig as AlgorithmConfig
from tune_rl.config.keys import canonical_key as canonical_key
from tune_rl.config.keys import is_mutable as is_mutable
from tune_rl.config.q_learning import ApexConfig, DQNConfig, RainbowConfig
from tune_rl.errors import ConfigError, did_you_mean

__all__ = [
    "A2CConfig",
    "ApexConfig",
    "DQNConfig",
    "ImpalaConfig",
    "PPOConfig",
    "RainbowConfig",
]

CONFIG_CLASSES: dict[str, type[AlgorithmConfig]] = {
    cls.algorithm: cls
    for cls in (ApexConfig, DQNConfig, RainbowConfig, PPOConfig, A2CConfig, ImpalaConfig)
}
_OTHER_NAMES = {"adqn": "apex", "apexdqn": "apex", "rdqn": "rainbow"}


def algorithm_name(name: str) -> str:
    """The canonical name of an algorithm, however it was capitalised or hyphenated."""
    plain = "".join(filter(str.isalnum, str(name).lower()))
    plain = _OTHER_NAMES.get(plain, plain)
    if plain not in CONFIG_CLASSES:
        hint = did_you_mean(plain, CONFIG_CLASSES) or f" Choose from {', '.join(CONFIG_CLASSES)}."
        raise ConfigError(f"algorithm: there is no {name!r}.{hint}")
    return plain


def config_class(name: str) -> type[AlgorithmConfig]:
    return CONFIG_CLASSES[algorithm_name(name)]
