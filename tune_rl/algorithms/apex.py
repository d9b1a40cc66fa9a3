from tune_rl.algorithms.q_learning.trainers import APEX_DEFAULT_CONFIG, ApexTrainer

__all__ = ["APEX_DEFAULT_CONFIG", "ApexTrainer"]
