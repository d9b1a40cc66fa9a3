# A car that must rock up a hill. PPO's default config mostly learns to stand still. The same as:
#   tune-rl run --algorithm ppo --env MountainCarContinuous-v0 --total-timesteps 600_000
algorithm: ppo
env: MountainCarContinuous-v0
total_timesteps: 600_000
