from tune_rl.algorithms.actor_critic.trainers import IMPALA_DEFAULT_CONFIG, ImpalaTrainer

__all__ = ["IMPALA_DEFAULT_CONFIG", "ImpalaTrainer"]
