# Two agents, each with its own pole and its own policy.
algorithm: ppo
env: published_envs:TwoCartPoles
timesteps: 400_000
imports: published_envs.py
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  lr: 3e-4
  train_batch_size: 2048
  multiagent: {policies: [left, right]}
  lr_schedule: {shape: linear}
  horizon: 500  # each pole's own limit
  num_sgd_iter: 5
  timesteps_per_iteration: 100_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
