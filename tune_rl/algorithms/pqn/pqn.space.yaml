# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 7
ranges:
  lr: {loguniform: [3.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.98, 0.99, 0.99, 0.995]}
  lambda: {choice: [0.3, 0.65, 0.65, 0.8, 0.95]}
  train_batch_size: {choice: [128, 256, 512, 1024]}
  sgd_minibatch_size: {choice: [32, 64, 128]}
  num_sgd_iter: {choice: [2, 4, 8]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [128, 128]]}
  exploration_config.final_epsilon: {loguniform: [0.01, 0.2]}
  exploration_config.hold: {choice: [null, null, 100]}
shares: # of the steps of a run
  exploration_config.epsilon_timesteps: {loguniform: [0.05, 0.6]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  held actions:
    exploration_config.hold: [null, 100]
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  shorter horizon:
    gamma: [0.999, 0.99, 0.95, 0.9]
  longer returns:
    lambda: [0.3, 0.65, 0.9]
  lower rate:
    lr: [6.0e-3, 2.0e-3, 7.0e-4, 2.0e-4, 7.0e-5]
  higher rate that decays:
    lr: [2.0e-4, 6.0e-4, 2.0e-3, 6.0e-3]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  smaller batches:
    train_batch_size: [1024, 256, 128]
  more epochs:
    num_sgd_iter: [2, 4, 8, 16]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
