# What `searcher: auto` searches. An option that is listed twice is drawn twice as often.
auto_place: 1
ranges:
  lr: {loguniform: [3.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.97, 0.98, 0.99, 0.99, 0.995, 0.999]}
  lambda: {choice: [0.8, 0.9, 0.95, 0.98]}
  train_batch_size: {choice: [256, 512, 1024, 2048]}
  sgd_minibatch_size: {choice: [64, 128, 256]}
  num_sgd_iter: {choice: [4, 10, 10, 20]}
  clip_param: {choice: [0.1, 0.2, 0.3]}
  kl_coeff: {choice: [0.0, 0.0, 0.2]}
  entropy_coeff: {loguniform: [1.0e-4, 3.0e-2]}
  observation_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  reward_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [64, 64], [128, 128]]}
  model.fcnet_activation: {choice: [tanh, tanh, relu]}
