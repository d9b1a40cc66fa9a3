# PPO's learning-rate and clipping schedules, proposed by Optuna and pruned by ASHA.
algorithm: ppo
env: Acrobot-v1
timesteps: 200_000
trials: 32
metric: score_auc
scheduler: asha
searcher: optuna
config:
  timesteps_per_iteration: 10_000
space:
  lr: {loguniform: [1e-4, 3e-3]}
  lr_schedule.shape: {choice: [constant, linear, cosine, exponential, step]}
  lr_schedule.warmup_fraction: {uniform: [0, 0.1]}
  lr_schedule.final_scale: {loguniform: [0.01, 1]}
  clip_param_schedule.final_scale: {uniform: [0.1, 1]}
