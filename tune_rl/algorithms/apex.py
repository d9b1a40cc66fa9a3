"""Ape-X: distributed prioritized replay (Horgan et al. 2018, arXiv:1803.00933)."""

from tune_rl.algorithms.q_learning.config import ApexConfig
from tune_rl.algorithms.q_learning.policy import QPolicy
from tune_rl.optimizers import AsyncReplayOptimizer
from tune_rl.training.trainer import Trainer

APEX_DEFAULT_CONFIG = ApexConfig.defaults()


class ApexTrainer(Trainer):
    config_class = ApexConfig
    policy_class = QPolicy
    optimizer_class = AsyncReplayOptimizer
