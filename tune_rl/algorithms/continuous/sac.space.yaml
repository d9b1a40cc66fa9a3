# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 4
ranges:
  lr: {loguniform: [7.0e-4, 8.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.98, 0.98, 0.99, 0.99, 0.999, 0.9999]}
  n_step: {choice: [1, 1, 3, 5]}
  tau: {loguniform: [0.005, 0.08]}
  rollout_fragment_length: {choice: [4, 8]}
  train_batch_size: {choice: [64, 128, 128, 256]}
  training_intensity: {choice: [32.0, 32.0, 64.0, 128.0]}
  critic_layer_norm: {choice: [true, false]}
  noise_correlation: {choice: [0.0, 0.5, 0.9]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [64, 64], [64, 64], [64, 64], [128, 128], [256, 256]]}
  initial_alpha: {loguniform: [0.01, 1.0]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.3, 1.0]}
  learning_starts: {loguniform: [0.01, 0.08]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999]
  smoother noise:
    noise_correlation: [0.0, 0.9]
  shorter horizon:
    gamma: [0.9999, 0.99, 0.95, 0.9]
  more updates:
    training_intensity: [32.0, 64.0, 128.0, 256.0]
  lower rate:
    lr: [8.0e-3, 3.0e-3, 1.0e-3, 3.0e-4, 1.0e-4]
  higher rate that decays:
    lr: [3.0e-4, 1.0e-3, 3.0e-3, 8.0e-3]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  longer returns:
    n_step: [1, 3, 8]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
