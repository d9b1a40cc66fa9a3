from tune_rl.algorithms.actor_critic.trainers import A2C_DEFAULT_CONFIG, A2CTrainer

__all__ = ["A2C_DEFAULT_CONFIG", "A2CTrainer"]
