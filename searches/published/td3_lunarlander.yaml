# Small networks and an update for every five steps, which n-step returns make up for. Needs Box2D.
algorithm: td3
env: LunarLanderContinuous-v3
timesteps: 300_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  action_penalty: 0
  num_envs_per_worker: 8
  rollout_fragment_length: 5
  training_intensity: 24
  learning_starts: 5000
  buffer_size: 300_000
  gamma: 0.995
  n_step: 5
  tau: 0.02
  exploration_config: {base: 0.2}
  lr: 1.5e-3
  lr_schedule: {shape: linear, final_scale: 0.05}
  timesteps_per_iteration: 100_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2, 3, 4]}
