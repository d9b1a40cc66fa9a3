# Ape-X with three remote workers, on a task that one-step random actions rarely solve:
# does holding them help, and does a bandit beat a fixed distribution?
algorithm: apex
env: MountainCar-v0
timesteps: 120_000
trials: 2
config:
  num_workers: 3
  num_envs_per_worker: 2
  timesteps_per_iteration: 10_000
space:
  exploration_config.type: {grid: [PerWorkerEpsilonGreedy, AdaptiveEpsilonGreedy]}
  exploration_config.hold: {grid: [1, 10, 100]}
  exploration_config.base: {uniform: [0.2, 0.8]}
