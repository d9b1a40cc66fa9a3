# A kettle in raw units, on which PPO's default config fails. The same as:
#   tune-rl run --algorithm ppo --env plant:Kettle --timesteps 40_000
algorithm: ppo
env: plant:Kettle
timesteps: 40_000
searcher: auto
