"""Ape-X's learning-rate schedule and epsilon distribution, under ASHA, with `tune.run`.

python searches/tune_run_apex.py [TIMESTEPS [TRIALS]]
"""

import sys

from ray import tune

from tune_rl import ApexTrainer
from tune_rl.search import asha, epsilon_space, lr_schedule_space
from tune_rl.tracking import MLflowCallback

timesteps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
trials = int(sys.argv[2]) if len(sys.argv) > 2 else 16

analysis = tune.run(
    ApexTrainer,
    config={
        "env": "CartPole-v1",
        "seed": 0,
        "num_workers": 0,
        "num_envs_per_worker": 8,
        **lr_schedule_space(steps=timesteps),
        **epsilon_space(),
    },
    metric="score_auc",
    mode="max",
    num_samples=trials,
    scheduler=asha(max_timesteps=timesteps),
    reuse_actors=True,
    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
    callbacks=[MLflowCallback(tracking_uri="sqlite:///mlflow.db")],
    verbose=1,
)
print("Best config:", analysis.best_config)
print("Its checkpoint:", analysis.best_trial.checkpoint.path)
