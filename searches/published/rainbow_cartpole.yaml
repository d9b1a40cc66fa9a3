# CleanRL's atoms for C51.
algorithm: rainbow
env: CartPole-v1
timesteps: 200_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  weight_averaging: 0
  model: {fcnet_activation: relu}
  sigma0: 0.5
  target_network_update_freq: 500
  v_min: -100
  v_max: 100
  num_atoms: 101
  num_envs_per_worker: 8
  rollout_fragment_length: 2
  lr: 2e-3
  lr_schedule: {shape: linear}
  timesteps_per_iteration: 40_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
