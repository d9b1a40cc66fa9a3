# RL Baselines3 Zoo's settings.
algorithm: ppo
env: CartPole-v1
timesteps: 100_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  train_batch_size: 256
  sgd_minibatch_size: 256
  num_sgd_iter: 20
  gamma: 0.98
  lambda: 0.8
  lr: 1e-3
  lr_schedule: {shape: linear}
  clip_param_schedule: {shape: linear}
  kl_coeff: 0
  timesteps_per_iteration: 10_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
