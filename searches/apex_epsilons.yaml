# Ape-X with remote workers and a replay shard: how should epsilon be spread over the workers?
# The grid tries all three distributions with each of four samples of the other keys.
algorithm: apex
env: CartPole-v1
timesteps: 200_000
trials: 4
metric: score_auc
config:
  num_workers: 3
  num_envs_per_worker: 2
  timesteps_per_iteration: 10_000
space:
  exploration_config.distribution: {grid: [geometric, linear, constant]}
  exploration_config.base: {uniform: [0.1, 0.6]}
  exploration_config.alpha: {uniform: [1, 8]}
