# Small networks and an update for every six steps, which n-step returns make up for. Needs MuJoCo.
algorithm: sac
env: Hopper-v5
timesteps: 1_000_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  num_envs_per_worker: 8
  rollout_fragment_length: 4
  training_intensity: 21
  learning_starts: 10_000
  buffer_size: 500_000
  critic_layer_norm: true
  gamma: 0.995
  n_step: 5
  tau: 0.02
  initial_alpha: 0.2
  lr: 2e-3
  lr_schedule: {shape: linear, final_scale: 0.02}
  timesteps_per_iteration: 250_000
  evaluation_duration: 20
space:
  seed: {grid: [3, 4, 5]}
