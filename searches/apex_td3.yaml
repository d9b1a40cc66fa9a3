# Ape-X TD3 with remote workers: how should the noise be spread over them, and how should it shrink?
algorithm: apex_td3
env: Pendulum-v1
timesteps: 40_000
trials: 4
metric: score_auc
config:
  num_workers: 2
  num_envs_per_worker: 3
  training_intensity: 32
space:
  exploration_config.distribution: {grid: [geometric, linear]}
  exploration_config.base: {uniform: [0.1, 0.6]}
  exploration_config.alpha: {uniform: [0.5, 3]}
  exploration_config.schedule.final_scale: {loguniform: [0.05, 1]}
