# What `searcher: auto` searches. An option that is listed twice is drawn twice as often.
fixed:
  rollout_fragment_length: 8
ranges:
  lr: {loguniform: [1.0e-3, 8.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.02, 1.0]}
  gamma: {choice: [0.95, 0.98, 0.98, 0.99]}
  n_step: {choice: [1, 3, 3, 5]}
  tau: {loguniform: [0.01, 0.08]}
  training_intensity: {choice: [32.0, 32.0, 64.0]}
  observation_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  reward_filter: {choice: [MeanStdFilter, NoFilter]}
  critic_layer_norm: {choice: [true, false]}
  noise_correlation: {choice: [0.0, 0.5, 0.9]}
  initial_alpha: {loguniform: [0.02, 1.0]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.3, 1.0]}
  learning_starts: {loguniform: [0.01, 0.08]}
auto_place: 4
