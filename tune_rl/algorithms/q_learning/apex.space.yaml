# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 3
base: # the default config too, since its epsilons are spread over the environments
  num_envs_per_worker: 8
ranges:
  lr: {loguniform: [4.0e-4, 6.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.95, 0.98, 0.99, 0.99, 0.995]}
  n_step: {choice: [1, 3, 5, 8]}
  train_batch_size: {choice: [64, 128]}
  training_intensity: {choice: [8.0, 16.0, 32.0]}
  reward_filter: {choice: [auto, NoFilter]}
  prioritized_replay: {choice: [true, false]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [128, 128]]}
  rollout_fragment_length: {choice: [10, 25]}
  target_network_update_freq: {choice: [2000, 4000, 8000, 16000]}
  exploration_config.distribution: {choice: [geometric, linear, constant]}
  exploration_config.base: {uniform: [0.1, 0.9]}
  exploration_config.alpha: {uniform: [1.0, 8.0]}
  exploration_config.schedule.final_scale: {loguniform: [0.05, 1.0]}
  exploration_config.type: {choice: [PerWorkerEpsilonGreedy, PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]}
  exploration_config.hold: {choice: [null, null, 100]} # null leaves it to the type
shares: # of the steps of a run
  buffer_size: {loguniform: [0.15, 1.0]}
  learning_starts: {loguniform: [0.005, 0.05]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  far exploration: # for a sparse reward: reach it often, and carry its value back fast
    exploration_config.type: [PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]
    exploration_config.distribution: [geometric, geometric]
    exploration_config.hold: [null, 100]
    exploration_config.base: [0.4, 0.6]
    exploration_config.alpha: [7.0, 3.0]
    exploration_config.schedule.final_scale: [1.0, 1.0]
    gamma: [0.99, 0.98]
    n_step: [3, 5]
    target_network_update_freq: [8000, 2000]
    prioritized_replay: [true, true]
    reward_filter: [auto, auto]
    lr: [1.0e-3, 2.0e-3]
  adaptive exploration:
    exploration_config.type: [PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]
    exploration_config.distribution: [geometric, geometric]
    exploration_config.hold: [null, 100]
    exploration_config.base: [0.4, 0.4]
    exploration_config.alpha: [7.0, 7.0]
  held actions:
    exploration_config.hold: [null, 100]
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
  higher epsilons:
    exploration_config.base: [0.1, 0.4, 0.9]
  lower epsilons:
    exploration_config.base: [0.9, 0.4, 0.1]
  more updates:
    training_intensity: [8.0, 16.0, 32.0, 64.0]
  longer returns:
    n_step: [1, 3, 8]
  wider network:
    model.fcnet_hiddens: [[64, 64], [128, 128], [256, 256]]
