# What is searched. An option that is listed twice is drawn twice as often.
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
  exploration_config.type: {choice: [EpsilonGreedy, EpsilonGreedy, AdaptiveEpsilonGreedy]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.15, 1.0]}
  learning_starts: {loguniform: [0.005, 0.05]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  adaptive exploration: # with held actions, beside the network's own noise
    exploration_config.type: [EpsilonGreedy, AdaptiveEpsilonGreedy]
  longer horizon:
    gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
  shorter horizon:
    gamma: [0.999, 0.99, 0.95, 0.9]
  lower rate:
    lr: [6.0e-3, 2.0e-3, 7.0e-4, 2.0e-4, 7.0e-5]
  higher rate that decays:
    lr: [2.0e-4, 6.0e-4, 2.0e-3, 6.0e-3]
    lr_schedule.shape: [cosine, cosine, cosine, cosine]
    lr_schedule.final_scale: [0.05, 0.05, 0.05, 0.05]
  more noise:
    sigma0: [0.1, 0.3, 0.7]
  more updates:
    training_intensity: [8.0, 16.0, 32.0, 64.0]
  longer returns:
    n_step: [1, 3, 8]
