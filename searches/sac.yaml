# SAC over its default space, with an update for every two steps.
algorithm: sac
env: Pendulum-v1
timesteps: 20_000
trials: 12
metric: score_auc
scheduler: asha
config:
  rollout_fragment_length: 2
