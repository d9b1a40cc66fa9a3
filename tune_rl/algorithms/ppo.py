"""Proximal policy optimization (Schulman et al. 2017, arXiv:1707.06347)."""

from tune_rl.algorithms.actor_critic.config import PPOConfig
from tune_rl.algorithms.actor_critic.policy import PPOPolicy
from tune_rl.optimizers import SyncSGDOptimizer
from tune_rl.training.trainer import Trainer

PPO_DEFAULT_CONFIG = PPOConfig.defaults()


class PPOTrainer(Trainer):
    config_class = PPOConfig
    policy_class = PPOPolicy
    optimizer_class = SyncSGDOptimizer
