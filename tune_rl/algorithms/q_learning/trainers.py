"""The trainers of DQN, Rainbow and Ape-X."""

from tune_rl.algorithms.q_learning.config import ApexConfig, DQNConfig, RainbowConfig
from tune_rl.algorithms.q_learning.policy import QPolicy
from tune_rl.optimizers import AsyncReplayOptimizer, SyncReplayOptimizer
from tune_rl.training.trainer import Trainer

DQN_DEFAULT_CONFIG = DQNConfig.defaults()
RAINBOW_DEFAULT_CONFIG = RainbowConfig.defaults()
APEX_DEFAULT_CONFIG = ApexConfig.defaults()


class DQNTrainer(Trainer):
    """DQN (Mnih et al. 2015), with double Q, dueling heads, n-step returns and priorities."""

    config_class = DQNConfig
    policy_class = QPolicy
    optimizer_class = SyncReplayOptimizer


class RainbowTrainer(Trainer):
    """Rainbow: distributional DQN with noisy heads (Hessel et al. 2018, arXiv:1710.02298)."""

    config_class = RainbowConfig
    policy_class = QPolicy
    optimizer_class = SyncReplayOptimizer


class ApexTrainer(Trainer):
    """Ape-X: distributed prioritized replay (Horgan et al. 2018, arXiv:1803.00933)."""

    config_class = ApexConfig
    policy_class = QPolicy
    optimizer_class = AsyncReplayOptimizer
