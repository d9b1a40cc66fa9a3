# A smaller network and a quarter of the updates of RL Baselines3 Zoo's settings.
algorithm: dqn
env: Acrobot-v1
timesteps: 100_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  weight_averaging: 0
  model: {fcnet_hiddens: [128, 128], fcnet_activation: relu}
  lr_schedule: {shape: linear}
  train_batch_size: 128
  target_network_update_freq: 250
  prioritized_replay: false
  exploration_config: {final_epsilon: 0.1, epsilon_timesteps: 12_000}
  timesteps_per_iteration: 20_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2, 3, 4]}
