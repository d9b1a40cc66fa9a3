# A2C under PB2, whose bandit makes the most of a small population.
algorithm: a2c
env: CartPole-v1
timesteps: 300_000
trials: 4
scheduler: {type: pb2, interval: 30_000}
config:
  timesteps_per_iteration: 10_000
space:
  lr: {loguniform: [2e-4, 5e-3]}
  lambda: {uniform: [0.9, 1]}
  entropy_coeff: {loguniform: [1e-4, 2e-2]}
