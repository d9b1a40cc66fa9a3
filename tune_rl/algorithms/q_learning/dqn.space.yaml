# What `searcher: auto` searches. An option that is listed twice is drawn twice as often.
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
  prioritized_replay: {choice: [true, false]}
  observation_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  reward_filter: {choice: [MeanStdFilter, NoFilter]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [128, 128]]}
  target_network_update_freq: {choice: [100, 250, 500, 1000]}
  exploration_config.final_epsilon: {loguniform: [0.01, 0.15]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.15, 1.0]}
  learning_starts: {loguniform: [0.005, 0.05]}
  exploration_config.epsilon_timesteps: {loguniform: [0.05, 0.6]}
