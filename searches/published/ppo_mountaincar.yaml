# Correlated noise where RL Baselines3 Zoo uses gSDE.
algorithm: ppo
env: MountainCarContinuous-v0
timesteps: 100_000
config:
  lr: 3e-4
  noise_correlation: 0.95
  kl_coeff: 0
  lr_schedule: {shape: linear, final_scale: 0.1}
  observation_filter: MeanStdFilter
  reward_filter: MeanStdFilter
  train_batch_size: 2000
  timesteps_per_iteration: 20_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
