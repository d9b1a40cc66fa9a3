# Tunes another library's algorithm: the function `train` in sb3_ppo.py, beside this file.
algorithm: sb3_ppo:train
env: CartPole-v1
timesteps: 20_000
searcher: auto
budget: 16
space:
  learning_rate: {loguniform: [1e-4, 3e-3]}
  n_steps: {choice: [64, 128, 256]}
  n_epochs: {choice: [4, 10]}
  gae_lambda: {uniform: [0.8, 0.98]}
points: # the first is the default that the winner must beat
  - {learning_rate: 3e-4, n_steps: 256, n_epochs: 10, gae_lambda: 0.95}
