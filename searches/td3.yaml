# TD3 on a task that pays only at the top of a hill: how large and how steady must the noise be?
algorithm: td3
env: MountainCarContinuous-v0
timesteps: 30_000
trials: 4
config:
  rollout_fragment_length: 4
  n_step: 5
  timesteps_per_iteration: 5000
  evaluation_duration: 3
space:
  noise_correlation: {grid: [0, 0.9, 0.98]}
  exploration_config.base: {uniform: [0.2, 0.8]}
  lr: {loguniform: [5e-4, 3e-3]}
