# CleanRL's settings, with each batch from four environments. Needs MuJoCo.
algorithm: ppo
env: Hopper-v5
timesteps: 1_000_000
config:
  lr: 3e-4
  train_batch_size: 2048
  num_envs_per_worker: 4
  lr_schedule: {shape: linear}
  observation_filter: MeanStdFilter
  reward_filter: MeanStdFilter
  kl_coeff: 0
  timesteps_per_iteration: 200_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2]}
