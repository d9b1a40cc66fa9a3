# A kettle in raw units, on which PPO's default config fails. The same as:
#   tune-rl run --env plant:Kettle --timesteps 40_000
algorithm: auto
env: plant:Kettle
timesteps: 40_000
