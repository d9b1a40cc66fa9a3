"""The table of built-in algorithms.

It holds only names, so that each look-up imports no more than it needs.
"""

import importlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tune_rl.errors import ConfigError, did_you_mean

_MODULES = {"trainer": "trainers", "config": "config", "policy": "policy"}


class Algorithm(NamedTuple):
    family: str  # a folder in algorithms/, with the modules `trainers`, `config` and `policy`
    trainer: str
    config: str
    policy: str
    other_names: tuple[str, ...] = ()


ALGORITHMS = {
    "apex": Algorithm("q_learning", "ApexTrainer", "ApexConfig", "QPolicy", ("adqn", "apex_dqn")),
    "dqn": Algorithm("q_learning", "DQNTrainer", "DQNConfig", "QPolicy"),
    "rainbow": Algorithm("q_learning", "RainbowTrainer", "RainbowConfig", "QPolicy", ("rdqn",)),
    "pqn": Algorithm("pqn", "PQNTrainer", "PQNConfig", "PQNPolicy"),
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


def family_folder(name: str) -> Path:
    return Path(__file__).parent / "algorithms" / ALGORITHMS[name].family


def built_in(name: str, part: Literal["trainer", "config", "policy"]) -> Any:
    """That class of a built-in algorithm; `None` for `module:name`."""
    if not (algorithm := ALGORITHMS.get(algorithm_name(name))):
        return None
    module = importlib.import_module(f"tune_rl.algorithms.{algorithm.family}.{_MODULES[part]}")
    return getattr(module, getattr(algorithm, part))
