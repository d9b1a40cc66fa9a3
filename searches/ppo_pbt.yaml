# PBT finds schedules instead of being given them. best_config.json replays the winner's.
algorithm: ppo
env: Pendulum-v1
timesteps: 300_000
trials: 8
scheduler: {type: pbt, interval: 30_000}
config:
  timesteps_per_iteration: 10_000
space:
  lr: {loguniform: [1e-4, 3e-3]}
  gamma: {uniform: [0.9, 0.99]}
  clip_param: {uniform: [0.1, 0.3]}
  entropy_coeff: {loguniform: [1e-4, 2e-2]}
  num_sgd_iter: {randint: [3, 16]}
