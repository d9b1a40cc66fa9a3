# What is searched. An option that is listed twice is drawn twice as often.
auto_place: 6
base: # the default config too, since its noise is spread over the environments
  num_envs_per_worker: 8
ranges:
  lr: {loguniform: [1.0e-3, 8.0e-3]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.02, 1.0]}
  gamma: {choice: [0.95, 0.98, 0.98, 0.99]}
  n_step: {choice: [1, 3, 3, 5]}
  tau: {loguniform: [0.01, 0.08]}
  training_intensity: {choice: [32.0, 32.0, 64.0]}
  critic_layer_norm: {choice: [true, false]}
  noise_correlation: {choice: [0.0, 0.5, 0.9]}
  reward_filter: {choice: [auto, NoFilter]}
  prioritized_replay: {choice: [true, false]}
  rollout_fragment_length: {choice: [10, 25]}
  exploration_config.distribution: {choice: [geometric, linear, constant]}
  exploration_config.base: {uniform: [0.15, 0.7]}
  exploration_config.alpha: {uniform: [0.5, 3.0]}
  exploration_config.schedule.final_scale: {loguniform: [0.1, 1.0]}
  exploration_config.type: {choice: [PerWorkerEpsilonGreedy, PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]}
shares: # of the steps of a run
  buffer_size: {loguniform: [0.3, 1.0]}
  learning_starts: {loguniform: [0.01, 0.08]}
moves: # in the order of trying. Each takes a config from its nearest level to the next.
  adaptive exploration:
    exploration_config.type: [PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]
    exploration_config.distribution: [geometric, geometric]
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
