# Ape-X on CartPole: which learning-rate schedule and epsilon distribution learn fastest?
# Each trial takes one core. Its eight environments get an epsilon each, as eight workers would.
name: apex-cartpole
algorithm: apex
env: CartPole-v1
timesteps: 150_000
trials: 16
metric: score_auc  # many trials reach 500, so rank them by how soon and how steadily
scheduler: asha
config:
  num_workers: 0
  num_envs_per_worker: 8
  timesteps_per_iteration: 10_000
space:
  lr: {loguniform: [3e-4, 3e-3]}
  lr_schedule.shape: {choice: [constant, linear, cosine, exponential]}
  lr_schedule.warmup_fraction: {uniform: [0, 0.1]}
  lr_schedule.final_scale: {loguniform: [0.01, 0.3]}
  exploration_config.distribution: {choice: [geometric, linear, constant]}
  exploration_config.base: {uniform: [0.1, 0.6]}
  exploration_config.alpha: {uniform: [1, 8]}
