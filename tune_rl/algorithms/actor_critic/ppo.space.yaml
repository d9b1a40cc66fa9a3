# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 1
ranges:
  lr: {loguniform: [2.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.98, 0.99, 0.99, 0.995, 0.999, 0.9999]}
  entropy_coeff: {loguniform: [1.0e-5, 3.0e-2]}
  initial_std: {choice: [0.25, 0.5, 0.5, 1.0]}
  noise_correlation: {choice: [0.0, 0.0, 0.0, 0.5, 0.9]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [64, 64], [64, 64], [64, 64], [128, 128], [256, 256]]}
  model.fcnet_activation: {choice: [tanh, tanh, relu]}
  lambda: {choice: [0.8, 0.9, 0.95, 0.98]}
  train_batch_size: {choice: [256, 512, 512, 1024, 1024, 2048, 4096]}
  sgd_minibatch_size: {choice: [64, 128, 256]}
  num_sgd_iter: {choice: [4, 10, 10, 20]}
  clip_param: {choice: [0.1, 0.2, 0.3]}
  kl_coeff: {choice: [0.0, 0.0, 0.2]}
  num_envs_per_worker: {choice: [1, 4, 8, 8, 8, 8]}
large_batches: # later in a long run, at least
  train_batch_size: 4096
  sgd_minibatch_size: 256
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9999]
    lambda: [0.8, 0.9, 0.95, 0.95, 0.95, 0.98, 0.98]
  smoother noise:
    noise_correlation: [0.0, 0.9]
  shorter horizon:
    gamma: [0.9999, 0.99, 0.95, 0.9]
  smaller batches:
    train_batch_size: [2048, 512, 256]
  lower rate:
    lr: [6.0e-3, 2.0e-3, 7.0e-4, 2.0e-4, 7.0e-5]
  higher rate that decays:
    lr: [2.0e-4, 6.0e-4, 2.0e-3, 6.0e-3]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  more epochs:
    num_sgd_iter: [4, 10, 20]
  less noise:
    initial_std: [1.0, 0.5, 0.25]
    entropy_coeff: [1.0e-2, 1.0e-3, 1.0e-4]
  more noise:
    initial_std: [0.25, 0.5, 1.0]
    entropy_coeff: [1.0e-4, 1.0e-3, 1.0e-2]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
