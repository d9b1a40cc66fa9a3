# RL Baselines3 Zoo's settings, without gSDE.
algorithm: ppo
env: Pendulum-v1
timesteps: 200_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  num_envs_per_worker: 4
  train_batch_size: 4096
  gamma: 0.9
  lr: 1e-3
  kl_coeff: 0
  timesteps_per_iteration: 40_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2, 3, 4]}
