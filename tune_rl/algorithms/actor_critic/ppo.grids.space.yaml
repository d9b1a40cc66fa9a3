# What is searched on small images. An option that is listed twice is drawn twice as often.
auto_place: 2
ranges:
  lr: {loguniform: [5.0e-4, 4.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine]}
  lr_schedule.final_scale: {loguniform: [0.01, 0.3]}
  gamma: {choice: [0.98, 0.99, 0.99, 0.995]}
  lambda: {choice: [0.8, 0.9, 0.95]}
  entropy_coeff: {loguniform: [3.0e-3, 3.0e-2]}
  initial_std: {choice: [0.5, 1.0]}
  num_envs_per_worker: {choice: [16, 32, 64]}
  train_batch_size: {choice: [1024, 2048, 4096]}
  sgd_minibatch_size: {choice: [128, 256]}
  num_sgd_iter: {choice: [2, 3, 4]}
  kl_coeff: {choice: [0.0, 0.0, 0.2]}
  model.conv_filters: {choice: [[[16, 3, 1]], [[16, 3, 1]], [[8, 3, 1]], [[32, 3, 1]]]}
  model.fcnet_hiddens: {choice: [[128], [128], [128, 128], [64, 64]]}
  model.fcnet_activation: {choice: [relu, relu, tanh]}
  model.layer_norm: {choice: [false, true]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  more noise:
    entropy_coeff: [3.0e-3, 1.0e-2, 3.0e-2]
  lower rate:
    lr: [4.0e-3, 1.5e-3, 5.0e-4, 2.0e-4]
  longer horizon:
    gamma: [0.98, 0.99, 0.995, 0.999]
  more epochs:
    num_sgd_iter: [2, 4, 8]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
