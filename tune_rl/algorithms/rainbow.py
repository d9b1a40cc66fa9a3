"""Rainbow: distributional DQN with noisy heads (Hessel et al. 2018, arXiv:1710.02298)."""

from tune_rl.algorithms.q_learning.config import RainbowConfig
from tune_rl.algorithms.q_learning.policy import QPolicy
from tune_rl.optimizers import SyncReplayOptimizer
from tune_rl.training.trainer import Trainer

RAINBOW_DEFAULT_CONFIG = RainbowConfig.defaults()


class RainbowTrainer(Trainer):
    config_class = RainbowConfig
    policy_class = QPolicy
    optimizer_class = SyncReplayOptimizer
