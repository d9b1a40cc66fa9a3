# The workers, shards, buffer and intensity of RLlib's example. Under a linear fall, the rate is
# still high enough near the end to knock over a policy that has long been perfect.
algorithm: apex
env: CartPole-v1
timesteps: 250_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  weight_averaging: 0
  model: {fcnet_activation: relu}
  num_workers: 3
  optimizer: {num_replay_buffer_shards: 2}
  buffer_size: 20_000
  training_intensity: 4
  train_batch_size: 64
  target_network_update_freq: 4000
  lr: 2e-3
  lr_schedule: {shape: exponential, final_scale: 0.01}
  timesteps_per_iteration: 50_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
