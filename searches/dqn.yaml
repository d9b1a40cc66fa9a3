# DQN over its default space. Each trial trains three seeds, so that ASHA does not keep lucky ones.
algorithm: dqn
env: CartPole-v1
timesteps: 60_000
trials: 16
metric: score_auc
scheduler: asha
config:
  num_seeds: 3
  timesteps_per_iteration: 4000
