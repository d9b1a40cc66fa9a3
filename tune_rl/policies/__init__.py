"""Policies: how to act, what to add to sampled rows, and how to learn."""

from tune_rl.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "algorithms.actor_critic.policy": ["A2CPolicy", "ImpalaPolicy", "PPOPolicy"],
        "algorithms.continuous.policy": ["SACPolicy", "TD3Policy"],
        "algorithms.pqn.policy": ["PQNPolicy"],
        "algorithms.q_learning.policy": ["QPolicy"],
        "policies.policy": ["Policy"],
        "policies.random": ["RandomPolicy"],
    },
)
