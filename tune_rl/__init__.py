"""Tune reinforcement learning with Ray Tune.

Names load on first use, so that loading a policy or reading a sweep never imports Ray.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "algorithms.a2c": ["A2CTrainer", "A2C_DEFAULT_CONFIG"],
    "algorithms.apex": ["ApexTrainer", "APEX_DEFAULT_CONFIG"],
    "algorithms.dqn": ["DQNTrainer", "DQN_DEFAULT_CONFIG"],
    "algorithms.impala": ["ImpalaTrainer", "IMPALA_DEFAULT_CONFIG"],
    "algorithms.ppo": ["PPOTrainer", "PPO_DEFAULT_CONFIG"],
    "algorithms.rainbow": ["RainbowTrainer", "RAINBOW_DEFAULT_CONFIG"],
    "algorithms.lookup": ["get_trainer"],
    "algorithms.trainer": ["Trainer"],
    "analysis": ["load_sweep"],
    "batch": ["DEFAULT_POLICY_ID", "LEARNER_INFO", "LEARNER_STATS_KEY"],
    "checkpoint": ["load_policy"],
    "envs": ["MultiAgentEnv", "register_env"],
    "errors": ["CheckpointError", "ConfigError", "ConfigWarning", "DivergenceError"],
    "models": ["ModelCatalog"],
    "policies": ["Policy", "RandomPolicy"],
    "sampling": ["EpisodeCallbacks"],
    "sweep": ["run_sweep"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tune_rl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tune_rl.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
