# What is searched. An option that is listed twice is drawn twice as often.
ranges:
  lr: {loguniform: [3.0e-4, 1.0e-2]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.98, 0.99, 0.99, 0.995, 0.999, 0.9999]}
  entropy_coeff: {loguniform: [1.0e-5, 3.0e-2]}
  initial_std: {choice: [0.25, 0.5, 0.5, 1.0]}
  noise_correlation: {choice: [0.0, 0.0, 0.0, 0.5, 0.9]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [64, 64], [64, 64], [64, 64], [128, 128], [256, 256]]}
  model.fcnet_activation: {choice: [tanh, relu]}
  model.layer_norm: {choice: [false, true]}
  lambda: {choice: [0.5, 0.8, 0.9, 0.95, 1.0]}
  standardize_fields: {choice: [[], [advantages]]}
  train_batch_size: {choice: [16, 32, 64, 128, 256, 512]}
  num_envs_per_worker: {choice: [4, 8, 8]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999]
    lambda: [0.8, 0.9, 0.95, 0.95, 0.95, 1.0, 1.0]
  smoother noise:
    noise_correlation: [0.0, 0.9]
  shorter horizon:
    gamma: [0.9999, 0.99, 0.95, 0.9]
  lower rate:
    lr: [1.0e-2, 3.0e-3, 1.0e-3, 3.0e-4, 1.0e-4]
  higher rate that decays:
    lr: [3.0e-4, 1.0e-3, 3.0e-3, 1.0e-2]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  smaller batches:
    train_batch_size: [512, 128, 32]
  larger batches:
    train_batch_size: [32, 128, 512, 2048]
  less noise:
    initial_std: [1.0, 0.5, 0.25]
    entropy_coeff: [1.0e-2, 1.0e-3, 1.0e-4]
  more noise:
    initial_std: [0.25, 0.5, 1.0]
    entropy_coeff: [1.0e-4, 1.0e-3, 1.0e-2]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
