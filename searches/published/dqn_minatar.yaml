# MinAtar's network, with 3 steps, double, dueling and far fewer updates. Needs MinAtar.
algorithm: dqn
env: MinAtar/Breakout-v0
timesteps: 1_000_000
imports: published_envs.py
config:
  reward_filter: NoFilter
  weight_averaging: 0
  model: {fcnet_hiddens: [128], fcnet_activation: relu}
  num_envs_per_worker: 16
  rollout_fragment_length: 2
  lr_schedule: {shape: linear, final_scale: 0.1}
  buffer_size: 100_000
  learning_starts: 5000
  target_network_update_freq: 4000
  exploration_config: {final_epsilon: 0.05, epsilon_timesteps: 100_000}
  timesteps_per_iteration: 200_000
  evaluation_duration: 50
space:
  seed: {grid: [0, 1, 2]}
