# td3_lunarlander's settings with two workers and a shard.
algorithm: apex_td3
env: LunarLanderContinuous-v3
timesteps: 400_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  action_penalty: 0
  num_workers: 2
  num_envs_per_worker: 8
  rollout_fragment_length: 25
  train_batch_size: 256
  training_intensity: 24
  learning_starts: 5000
  buffer_size: 400_000
  gamma: 0.995
  n_step: 5
  tau: 0.04
  lr: 2e-3
  lr_schedule: {shape: linear, final_scale: 0.05}
  timesteps_per_iteration: 100_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2, 3, 4]}
