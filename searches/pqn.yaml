# PQN over its default space.
algorithm: pqn
env: CartPole-v1
timesteps: 150_000
trials: 16
metric: score_auc
scheduler: asha
