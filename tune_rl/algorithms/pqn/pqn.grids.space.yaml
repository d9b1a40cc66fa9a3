# What is searched on small images. An option that is listed twice is drawn twice as often.
auto_place: 1
ranges:
  lr: {loguniform: [3.0e-4, 2.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine]}
  lr_schedule.final_scale: {loguniform: [0.01, 0.3]}
  gamma: {choice: [0.98, 0.99, 0.99, 0.995]}
  lambda: {choice: [0.5, 0.65, 0.8]}
  num_envs_per_worker: {choice: [32, 64, 128]}
  train_batch_size: {choice: [1024, 2048, 4096]}
  sgd_minibatch_size: {choice: [128, 128, 256]}
  num_sgd_iter: {choice: [2, 2, 3]}
  model.conv_filters: {choice: [[[16, 3, 1]], [[16, 3, 1]], [[8, 3, 1]], [[32, 3, 1]]]}
  model.fcnet_hiddens: {choice: [[128], [128], [128, 128], [64, 64]]}
  exploration_config.final_epsilon: {loguniform: [0.01, 0.1]}
  exploration_config.hold: {choice: [null, null, 100]}
shares: # of the steps of a run
  exploration_config.epsilon_timesteps: {loguniform: [0.1, 0.5]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  held actions:
    exploration_config.hold: [null, 100]
  lower rate:
    lr: [2.0e-3, 7.0e-4, 2.0e-4]
  longer horizon:
    gamma: [0.98, 0.99, 0.995, 0.999]
  more epochs:
    num_sgd_iter: [2, 4]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
