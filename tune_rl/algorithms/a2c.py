"""Synchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783)."""

from tune_rl.algorithms.actor_critic.config import A2CConfig
from tune_rl.algorithms.actor_critic.policy import A2CPolicy
from tune_rl.optimizers import SyncSGDOptimizer
from tune_rl.training.trainer import Trainer

A2C_DEFAULT_CONFIG = A2CConfig.defaults()


class A2CTrainer(Trainer):
    config_class = A2CConfig
    policy_class = A2CPolicy
    optimizer_class = SyncSGDOptimizer
