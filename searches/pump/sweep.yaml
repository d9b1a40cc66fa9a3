# Run in this folder: tune-rl run sweep.yaml --out runs/pump
algorithm: ppo
env: pump:Pump
timesteps: 30_000
constraints: {spilled: {max: 10}}
config:
  env_config: {table: day.csv}
  info_keys: [spilled]
