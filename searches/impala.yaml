# IMPALA with two remote workers, over its default space.
algorithm: impala
env: CartPole-v1
timesteps: 300_000
trials: 8
metric: score_auc
scheduler: asha
config:
  num_workers: 2
