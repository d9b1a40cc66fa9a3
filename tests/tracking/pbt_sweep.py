"""A PBT sweep that signals itself part of the way. Arguments: STORAGE SIGINT|SIGKILL|resume."""

import os
import signal
import sys
import time
from pathlib import Path

import ray
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

from tests.tracking.toys import run
from tests.tune_state import has_whole_state
from tune_rl.records.reader import read_journal
from tune_rl.tracking import MLflowCallback, WandbCallback


class Interrupt(tune.Callback):
    """Signals once there has been an exploit and a result that no checkpoint holds."""

    def __init__(self, folder, number):
        self.folder, self.number = folder, number

    def on_trial_result(self, iteration, trials, trial, result, **info):
        exploited = any(t.exploits for t in read_journal(self.folder).trials.values())
        if self.number and exploited and result["timesteps_total"] % 300 == 100:
            self.wait_for_mlflow(trial.trial_id, result["score"])
            if has_whole_state(trial):
                number, self.number = self.number, None
                os.kill(os.getpid(), number)

    def wait_for_mlflow(self, trial_id, score):
        """So that the tracker holds a result that the resume will go back on."""
        from mlflow import MlflowClient

        client = MlflowClient(f"sqlite:///{self.folder}/mlflow.db")
        wanted = f"tags.`tune_rl.trial_id` = '{trial_id}' and metrics.score = {score!r}"
        while not client.search_runs(["1"], wanted):
            time.sleep(0.1)


if __name__ == "__main__":
    storage, action = Path(sys.argv[1]), sys.argv[2]
    ray.init(address=os.environ["TEST_RAY_ADDRESS"])
    run(
        storage,
        {"lr": tune.grid_search([1.0, 3.0, 9.0])},
        [
            MLflowCallback(metric="score", mode="max"),
            WandbCallback(),
            Interrupt(storage / "sweep", getattr(signal, action, None)),
        ],
        scheduler=PopulationBasedTraining(
            "timesteps_total",
            metric="score",
            mode="max",
            perturbation_interval=300,
            hyperparam_mutations={"lr": tune.uniform(1, 10)},
        ),
        stop={"timesteps_total": 1500},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        resume=action == "resume",
    )
