"""The trainers of SAC, TD3 and Ape-X TD3."""

from typing import Any

from tune_rl.algorithms.continuous.config import ApexTD3Config, SACConfig, TD3Config
from tune_rl.algorithms.continuous.policy import SACPolicy, TD3Policy
from tune_rl.optimizers import AsyncReplayOptimizer, SyncReplayOptimizer
from tune_rl.training.trainer import Trainer

SAC_DEFAULT_CONFIG = SACConfig.defaults()
TD3_DEFAULT_CONFIG = TD3Config.defaults()
APEX_TD3_DEFAULT_CONFIG = ApexTD3Config.defaults()


class SoftTargetOptimizer(SyncReplayOptimizer[Any]):
    """Targets move a little at a time, in step with the actor's updates."""

    @property
    def _target_clock(self) -> int:
        return max((policy.network.steps for policy in self.policies.values()), default=0)


class AsyncSoftTargetOptimizer(SoftTargetOptimizer, AsyncReplayOptimizer):
    pass


class SACTrainer(Trainer):
    """Soft actor-critic, with a learned temperature (Haarnoja et al. 2018, arXiv:1812.05905)."""

    config_class = SACConfig
    policy_class = SACPolicy
    optimizer_class = SoftTargetOptimizer


class TD3Trainer(Trainer):
    """TD3 (Fujimoto et al. 2018, arXiv:1802.09477).

    With `twin_q=False`, `policy_delay=1` and `target_noise=0` it is DDPG.
    """

    config_class = TD3Config
    policy_class = TD3Policy
    optimizer_class = SoftTargetOptimizer


class ApexTD3Trainer(Trainer):
    """TD3 on Ape-X's distributed prioritized replay, with another noise in each environment."""

    config_class = ApexTD3Config
    policy_class = TD3Policy
    optimizer_class = AsyncSoftTargetOptimizer
