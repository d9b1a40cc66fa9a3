# What `searcher: auto` searches. An option that is listed twice is drawn twice as often.
ranges:
  rollout_fragment_length: {choice: [16]}
  train_batch_size: {choice: [128]}
  lr: {loguniform: [5.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.95, 0.98, 0.99]}
  n_step: {choice: [3, 5]}
  training_intensity: {choice: [8.0, 16.0]}
  target_network_update_freq: {choice: [100, 250, 500]}
  sigma0: {loguniform: [0.1, 0.7]}
  observation_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  reward_filter: {choice: [MeanStdFilter, MeanStdFilter, NoFilter]}
  v_min: {choice: [-100.0, -20.0]}
  v_max: {choice: [100.0, 20.0]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.15, 1.0]}
  learning_starts: {loguniform: [0.005, 0.05]}
