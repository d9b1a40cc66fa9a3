"""PPO, A2C and IMPALA."""
