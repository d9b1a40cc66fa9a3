from tune_rl.algorithms.q_learning.trainers import RAINBOW_DEFAULT_CONFIG, RainbowTrainer

__all__ = ["RAINBOW_DEFAULT_CONFIG", "RainbowTrainer"]
