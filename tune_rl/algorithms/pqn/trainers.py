"""The trainer of PQN."""

from tune_rl.algorithms.pqn.config import PQNConfig
from tune_rl.algorithms.pqn.policy import PQNPolicy
from tune_rl.optimizers import SyncSGDOptimizer
from tune_rl.training.trainer import Trainer

PQN_DEFAULT_CONFIG = PQNConfig.defaults()


class PQNTrainer(Trainer):
    """PQN: Q(λ) on fresh batches, with layer norm (Gallici et al. 2024, arXiv:2407.04811)."""

    config_class = PQNConfig
    policy_class = PQNPolicy
    optimizer_class = SyncSGDOptimizer
