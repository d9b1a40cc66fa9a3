# Correlated noise finds the goal during the random steps, where RL Baselines3 Zoo uses gSDE.
algorithm: sac
env: MountainCarContinuous-v0
timesteps: 50_000
config:
  reward_filter: NoFilter
  buffer_size: 200_000
  noise_correlation: 0.95
  learning_starts: 5000
  rollout_fragment_length: 4
  gamma: 0.999
  n_step: 5
  tau: 0.02
  initial_alpha: 0.1
  lr_schedule: {shape: linear, final_scale: 0.1}
  observation_filter: MeanStdFilter
  timesteps_per_iteration: 50_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
