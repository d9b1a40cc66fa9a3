# The defaults.
algorithm: td3
env: Pendulum-v1
timesteps: 20_000
config:
  timesteps_per_iteration: 20_000
  evaluation_duration: 200
space:
  seed: {grid: [0, 1, 2, 3, 4]}
