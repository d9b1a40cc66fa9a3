"""DQN (Mnih et al. 2015), with double Q-learning, dueling heads, n-step returns and priorities."""

from tune_rl.algorithms.q_learning.config import DQNConfig
from tune_rl.algorithms.q_learning.policy import QPolicy
from tune_rl.optimizers import SyncReplayOptimizer
from tune_rl.training.trainer import Trainer

DQN_DEFAULT_CONFIG = DQNConfig.defaults()


class DQNTrainer(Trainer):
    config_class = DQNConfig
    policy_class = QPolicy
    optimizer_class = SyncReplayOptimizer
