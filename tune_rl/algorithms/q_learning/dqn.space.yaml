# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 2
ranges:
  rollout_fragment_length: {choice: [16]}
  lr: {loguniform: [4.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.95, 0.98, 0.99, 0.99, 0.995]}
  n_step: {choice: [1, 3, 5, 8]}
  train_batch_size: {choice: [64, 128]}
  training_intensity: {choice: [8.0, 16.0, 32.0]}
  reward_filter: {choice: [auto, NoFilter]}
  prioritized_replay: {choice: [true, false]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [128, 128]]}
  target_network_update_freq: {choice: [100, 250, 500, 1000]}
  exploration_config.final_epsilon: {loguniform: [0.01, 0.15]}
  exploration_config.hold: {choice: [null, null, 100]} # null leaves it to the type
shares: # of the steps of a run
  buffer_size: {loguniform: [0.15, 1.0]}
  learning_starts: {loguniform: [0.005, 0.05]}
  exploration_config.epsilon_timesteps: {loguniform: [0.05, 0.6]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  held actions:
    exploration_config.hold: [null, 100]
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  shorter horizon:
    gamma: [0.999, 0.99, 0.95, 0.9]
  lower rate:
    lr: [6.0e-3, 2.0e-3, 7.0e-4, 2.0e-4, 7.0e-5]
  higher rate that decays:
    lr: [2.0e-4, 6.0e-4, 2.0e-3, 6.0e-3]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  more updates:
    training_intensity: [8.0, 16.0, 32.0, 64.0]
  more exploration:
    exploration_config.final_epsilon: [0.01, 0.05, 0.2]
  longer returns:
    n_step: [1, 3, 8]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
