"""A Trainable that learns in no time, and a way to run it under Tune."""

import json
import math
import os
import signal
from pathlib import Path

from ray import tune


class Toy(tune.Trainable):
    """Takes 100 steps an iteration, and gains `lr` in score with each."""

    def setup(self, config):
        self.steps, self.score = 0, 0.0

    def step(self):
        self.steps += 100
        self.score += self.config["lr"]
        score = math.nan if self.steps < self.config.get("silent_until", 0) else self.score
        result = {"timesteps_total": self.steps, "score": score, "lr": self.config["lr"]}
        if every := self.config.get("evaluated_every"):
            late = self.steps % every
            result["score"] -= self.config["lr"] * late / 100
            result["score_timesteps"] = self.steps - late
        return result

    def save_checkpoint(self, folder):
        Path(folder, "state.json").write_text(json.dumps([self.steps, self.score]))

    def load_checkpoint(self, folder):
        self.steps, self.score = json.loads(Path(folder, "state.json").read_text())

    def reset_config(self, config):
        self.setup(config)
        return True


class Recorder(tune.Callback):
    """Keeps every result, and presses Ctrl-C once `interrupt(trials)` holds."""

    def __init__(self, interrupt=None):
        self.results = []
        self.started_with = {}
        self._interrupt = interrupt

    def on_trial_start(self, iteration, trials, trial, **info):
        self.started_with.setdefault(trial.trial_id, trial.config)

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results.append(dict(result))

    def on_step_end(self, iteration, trials, **info):
        if self._interrupt and self._interrupt(trials):
            self._interrupt = None
            os.kill(os.getpid(), signal.SIGINT)


def run_toy(folder, config, **options):
    handler = signal.getsignal(signal.SIGINT)
    try:
        return tune.run(
            Toy,
            config=config,
            storage_path=str(folder),
            name="toy",
            reuse_actors=True,
            verbose=0,
            **options,
        )
    finally:
        signal.signal(signal.SIGINT, handler)
