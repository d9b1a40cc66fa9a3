"""Trainables that cost nothing, and short ways to run them and to feed a tracker."""

import contextlib
import json
from pathlib import Path

import psutil
from ray import tune

from tests.records.journals import Driver
from tune_rl.tracking.feed import Feed
from tune_rl.tracking.follower import open_tracker
from tune_rl.tracking.settings import parse_section
from tune_rl.tracking.tracker import Watch

STEPS = 100  # per iteration
RECOMMENDATION = {
    "trial": "t001",
    "algorithm": "ppo",
    "config": {"lr": 0.2},
    "score": 11.5,
    "confidence": 0.75,
    "interval": [10.0, 13.0],
    "seeds": [500, 501],
    "default_score": 7.0,
    "verdict": "better",
    "text": "Use <b>t001</b>: 11.5 [10, 13] on *new* seeds.",
}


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


def write_trials(folder, *trials):
    """Adds finished trials with two results and a checkpoint. Each beats those before it."""
    driver = Driver(folder)
    for trial in trials:
        driver.start(trial)
        driver.train(trial, 1, ord(trial))
        driver.save(trial)
        driver.end(trial)
    driver.close()
    return folder


def feed_for(kind, folder, **given):
    """What a follower runs, but in this process, which has imported the trackers already."""
    (settings,) = parse_section({kind: given})
    return Feed(folder, open_tracker(settings, folder, Watch()), settings, Watch())


def send(kind, folder, **given):
    """Returns why the record lacks files, if it does."""
    feed = feed_for(kind, folder, **given)
    feed.send()
    return feed.gap()


def followers(driver=None):
    """The living follower processes of a driver, by default of this process."""
    found = []
    for child in psutil.Process(driver).children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("tune_rl.tracking.follower" in child.cmdline())
    return found
