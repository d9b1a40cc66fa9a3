"""Trainables that cost nothing, and a short way to run them under Tune."""

import json
from pathlib import Path

from ray import tune

STEPS = 100  # per iteration


class Climber(tune.Trainable):
    """Its score grows by `lr` each iteration, so a score tells which rates made it."""

    def setup(self, config):
        self.config = config = config | config.get("case", {})
        if config.get("fail_in_setup"):
            raise ValueError("no such environment")
        self.score, self.timesteps = 0.0, 0

    def reset_config(self, new_config):
        self.setup(new_config)
        return True

    def step(self):
        self.score += self.config["lr"]
        self.timesteps += STEPS
        if self.timesteps == self.config.get("fail_at"):
            once = self.config.get("once")
            if not (once and Path(once).exists()):
                if once:
                    Path(once).touch()
                raise FloatingPointError("the loss is NaN\nat this step")
        return {
            "score": self.score,
            "loss": -self.score,
            "timesteps_total": self.timesteps,
            "info": {
                "learner": {"default_policy": {"learner_stats": {"cur_lr": self.config["lr"]}}}
            },
            "done": self.timesteps == self.config.get("done_at"),
        }

    def save_checkpoint(self, checkpoint_dir):
        Path(checkpoint_dir, "state.json").write_text(json.dumps([self.score, self.timesteps]))

    def load_checkpoint(self, checkpoint_dir):
        self.score, self.timesteps = json.loads(Path(checkpoint_dir, "state.json").read_text())


def run(storage, config, callbacks, trainable=Climber, **options):
    """Runs a sweep whose folder is `storage/sweep`, one trial at a time in one actor."""
    defaults = {
        "name": "sweep",
        "storage_path": str(storage),
        "resources_per_trial": {"cpu": 2},
        "reuse_actors": True,
        "raise_on_failed_trial": False,
        "verbose": 0,
    }
    return tune.run(trainable, config=config, callbacks=callbacks, **(defaults | options))
