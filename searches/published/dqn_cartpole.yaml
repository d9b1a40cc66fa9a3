# RL Baselines3 Zoo's settings, with a falling rate, and the defaults' double, dueling and 3 steps.
algorithm: dqn
env: CartPole-v1
timesteps: 50_000
config:
  observation_filter: NoFilter
  reward_filter: NoFilter
  weight_averaging: 0
  model: {fcnet_hiddens: [256, 256], fcnet_activation: relu}
  lr: 2.3e-3
  lr_schedule: {shape: linear}
  rollout_fragment_length: 256
  training_intensity: 32
  target_network_update_freq: 256
  prioritized_replay: false
  exploration_config: {final_epsilon: 0.04, epsilon_timesteps: 8000}
  timesteps_per_iteration: 10_000
  evaluation_duration: 20
space:
  seed: {grid: [0, 1, 2, 3, 4]}
