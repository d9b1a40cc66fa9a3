from tune_rl.algorithms.q_learning.trainers import DQN_DEFAULT_CONFIG, DQNTrainer

__all__ = ["DQN_DEFAULT_CONFIG", "DQNTrainer"]
