# Rainbow explores with noisy weights, so the scale of their noise is searched in place of epsilon.
algorithm: rainbow
env: CartPole-v1
timesteps: 50_000
trials: 8
metric: score_auc
scheduler: asha
stop: {score: 500}
space:
  lr: {loguniform: [2e-4, 3e-3]}
  sigma0: {uniform: [0.1, 0.8]}
  n_step: {randint: [1, 6]}
