"""Typed configs, checked before any work starts."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "algorithms.actor_critic.config": ["A2CConfig", "ImpalaConfig", "PPOConfig"],
        "algorithms.continuous.config": ["ApexTD3Config", "SACConfig", "TD3Config"],
        "algorithms.pqn.config": ["PQNConfig"],
        "algorithms.q_learning.config": ["ApexConfig", "DQNConfig", "RainbowConfig"],
    },
)
