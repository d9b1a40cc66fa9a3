"""The trainers of PPO, A2C and IMPALA."""

from tune_rl.algorithms.actor_critic.config import A2CConfig, ImpalaConfig, PPOConfig
from tune_rl.algorithms.actor_critic.policy import A2CPolicy, ImpalaPolicy, PPOPolicy
from tune_rl.optimizers import AsyncSamplesOptimizer, SyncSGDOptimizer
from tune_rl.training.trainer import Trainer

PPO_DEFAULT_CONFIG = PPOConfig.defaults()
A2C_DEFAULT_CONFIG = A2CConfig.defaults()
IMPALA_DEFAULT_CONFIG = ImpalaConfig.defaults()


class PPOTrainer(Trainer):
    """Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347)."""

    config_class = PPOConfig
    policy_class = PPOPolicy
    optimizer_class = SyncSGDOptimizer


class A2CTrainer(Trainer):
    """Synchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783)."""

    config_class = A2CConfig
    policy_class = A2CPolicy
    optimizer_class = SyncSGDOptimizer


class ImpalaTrainer(Trainer):
    """IMPALA: actor-critic with V-trace (Espeholt et al. 2018, arXiv:1802.01561)."""

    config_class = ImpalaConfig
    policy_class = ImpalaPolicy
    optimizer_class = AsyncSamplesOptimizer
