# RL Baselines3 Zoo's settings. Needs Box2D.
algorithm: ppo
env: LunarLander-v3
timesteps: 1_000_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  lr: 3e-4
  num_envs_per_worker: 16
  train_batch_size: 16_384
  num_sgd_iter: 4
  gamma: 0.999
  lambda: 0.98
  entropy_coeff: 0.01
  kl_coeff: 0
  timesteps_per_iteration: 500_000
  evaluation_duration: 30
space:
  seed: {grid: [0, 1, 2, 3, 4]}
