# RL Baselines3 Zoo's settings, with Adam at a falling rate in place of RMSprop.
algorithm: a2c
env: CartPole-v1
timesteps: 500_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  weight_averaging: 0
  train_batch_size: 40
  standardize_fields: []
  lr: 7e-4
  lr_schedule: {shape: linear}
  timesteps_per_iteration: 100_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
