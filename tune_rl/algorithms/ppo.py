from tune_rl.algorithms.actor_critic.trainers import PPO_DEFAULT_CONFIG, PPOTrainer

__all__ = ["PPO_DEFAULT_CONFIG", "PPOTrainer"]
