"""PBT on PPO with `tune.run`, then the winner's history replayed in one run with a new seed.

python searches/tune_run_pbt.py [TIMESTEPS [TRIALS]]
"""

import sys

from ray import tune

from tune_rl import PPOTrainer
from tune_rl.search import default_space, pbt, stop_when
from tune_rl.sweep import replay_config
from tune_rl.tracking import JournalCallback

timesteps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
trials = int(sys.argv[2]) if len(sys.argv) > 2 else 8

space = default_space("ppo", noise_correlation=0, initial_std=1)  # CartPole's actions are discrete
analysis = tune.run(
    PPOTrainer,
    config={"env": "CartPole-v1", "seed": 0, **space},
    metric="score",
    mode="max",
    num_samples=trials,
    scheduler=pbt(space, interval=timesteps // 10),
    stop=stop_when(timesteps=timesteps),
    reuse_actors=True,
    callbacks=[JournalCallback()],
    verbose=1,
)

config = replay_config(analysis.experiment_path)
print("Mutations:", config.get("config_schedule", []))
trainer = PPOTrainer(config=config | {"seed": 1})
while (result := trainer.train())["timesteps_total"] < timesteps:
    pass
trainer.stop()
print("Score of the replay:", result["score"])
