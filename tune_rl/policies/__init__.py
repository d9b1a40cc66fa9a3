"""Policies: how to act, what to add to sampled rows, and the loss."""

from tune_rl.policies.actor_critic import A2CPolicy, ImpalaPolicy, PPOPolicy
from tune_rl.policies.policy import Policy
from tune_rl.policies.q_learning import QPolicy
from tune_rl.policies.random import RandomPolicy

__all__ = ["A2CPolicy", "ImpalaPolicy", "PPOPolicy", "Policy", "QPolicy", "RandomPolicy"]

BUILT_IN_POLICIES: dict[str | None, type[Policy]] = {
    cls.kind: cls for cls in (A2CPolicy, ImpalaPolicy, PPOPolicy, QPolicy, RandomPolicy)
}
