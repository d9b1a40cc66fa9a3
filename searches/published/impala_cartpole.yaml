# No filters, a falling rate and the paper's gradient clip. A clip of 0.5 gives a batch in
# which a pole falls no more weight than one with only the entropy bonus, and the policy decays.
algorithm: impala
env: CartPole-v1
timesteps: 1_000_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  num_workers: 2
  rollout_fragment_length: 32
  train_batch_size: 256
  grad_clip: 40
  lr: 1e-3
  lr_schedule: {shape: linear}
  timesteps_per_iteration: 200_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
