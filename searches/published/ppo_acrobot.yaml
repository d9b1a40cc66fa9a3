# CleanRL's settings.
algorithm: ppo
env: Acrobot-v1
timesteps: 500_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  num_envs_per_worker: 4
  train_batch_size: 512
  sgd_minibatch_size: 128
  num_sgd_iter: 4
  lr: 2.5e-4
  lr_schedule: {shape: linear}
  entropy_coeff: 0.01
  kl_coeff: 0
  timesteps_per_iteration: 100_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2, 3, 4]}
