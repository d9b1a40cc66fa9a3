"""IMPALA: actor-critic with V-trace (Espeholt et al. 2018, arXiv:1802.01561)."""

from tune_rl.algorithms.actor_critic.config import ImpalaConfig
from tune_rl.algorithms.actor_critic.policy import ImpalaPolicy
from tune_rl.optimizers import AsyncSamplesOptimizer
from tune_rl.training.trainer import Trainer

IMPALA_DEFAULT_CONFIG = ImpalaConfig.defaults()


class ImpalaTrainer(Trainer):
    config_class = ImpalaConfig
    policy_class = ImpalaPolicy
    optimizer_class = AsyncSamplesOptimizer
