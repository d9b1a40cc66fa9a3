# The defaults, with a falling rate.
algorithm: impala
env: CartPole-v1
timesteps: 1_000_000
config:
  num_workers: 2
  lr_schedule: {shape: linear}
  timesteps_per_iteration: 200_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
