"""Synchronous advantage actor-critic (Mnih et al. 2016, arXiv:1602.01783)."""

from tune_rl.algorithms.trainer import Trainer
from tune_rl.config import A2CConfig
from tune_rl.optimizers import SyncSGDOptimizer
from tune_rl.policies import A2CPolicy

A2C_DEFAULT_CONFIG = A2CConfig.defaults()


class A2CTrainer(Trainer):
    config_class = A2CConfig
    policy_class = A2CPolicy
    optimizer_class = SyncSGDOptimizer
