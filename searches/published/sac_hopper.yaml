# Small networks and an update for every four steps, which n-step returns make up for. The mark
# allows a million steps. Needs MuJoCo.
algorithm: sac
env: Hopper-v5
timesteps: 400_000
config:
  num_envs_per_worker: 8
  rollout_fragment_length: 4
  training_intensity: 32
  learning_starts: 10_000
  buffer_size: 400_000
  critic_layer_norm: true
  gamma: 0.995
  n_step: 5
  tau: 0.02
  initial_alpha: 0.2
  lr: 2e-3
  lr_schedule: {shape: linear, final_scale: 0.02}
  timesteps_per_iteration: 200_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2]}
