"""Training functions, as a user would bring them."""

import json
import os
import random
import tempfile
from pathlib import Path

from ray import tune


def climb(config):
    """Scores best at `num_epochs` 7, a key that our own algorithms would take for an alias."""
    assert set(config) == {"env", "seed", "timesteps", "num_epochs", "lr_schedule", "env_config"}
    assert config["lr_schedule"] == {"kind": "mine"}
    assert config["env_config"]["table"].shape == (500,)
    for tenth in range(1, 11):
        score = tenth * (10 - abs(config["num_epochs"] - 7)) + config["seed"] % 3 / 10
        tune.report({"score": score, "timesteps_total": config["timesteps"] * tenth // 10})


def crash_once(config):
    """Saves at every step, dies after its second if it can remove `flag`, and ends early."""
    done = 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            done = json.loads(Path(folder, "state.json").read_text())
    for step in range(done + 1, 5):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "state.json").write_text(str(step))
            result = {"score": step, "timesteps_total": 10 * step, "began_at": done}
            tune.report(result, checkpoint=tune.Checkpoint.from_directory(folder))
        if step == 2 and os.path.exists(config["flag"]):
            os.remove(config["flag"])
            raise RuntimeError("gone")


def forgetful(config):
    if config["reports"]:
        tune.report({"reward": 1.0})


greedy = tune.with_resources(lambda config: None, {"cpu": 64})


def two_arguments(config, more):
    return {"score": more}


def two_of_three(config):
    """`a` matters, `b` is best beyond where a small search looks, and `c` is idle."""
    noise = random.Random(repr(sorted(config.items()))).gauss(0, 0.1)
    score = 10 * config["a"] + 5 * config["b"] + noise
    tune.report({"score": score, "timesteps_total": config["timesteps"]})
