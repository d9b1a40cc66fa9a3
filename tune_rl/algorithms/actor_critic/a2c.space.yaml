# What `searcher: auto` searches. An option that is listed twice is drawn twice as often.
ranges:
  lr: {loguniform: [5.0e-4, 1.0e-2]}
  lr_schedule.shape: {choice: [linear, cosine, exponential]}
  lr_schedule.final_scale: {loguniform: [0.01, 1.0]}
  gamma: {choice: [0.9, 0.95, 0.98, 0.99, 0.995]}
  lambda: {choice: [0.8, 0.9, 0.95, 1.0]}
  entropy_coeff: {loguniform: [1.0e-4, 3.0e-2]}
  observation_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  reward_filter: {choice: [MeanStdFilter, MeanStdFilter, MeanStdFilter, NoFilter]}
  model.fcnet_hiddens: {choice: [[64, 64], [64, 64], [128, 128]]}
  train_batch_size: {choice: [64, 128, 256]}
