"""An environment and a sweep that are as small as can be, and can be made to go wrong."""

import math
import os
import time
from pathlib import Path

import gymnasium
import numpy as np

from tune_rl.records.reader import read_journal


class Sign(gymnasium.Env):
    """Pays the first observation for action 1, and minus that for action 0.

    `fault` strikes at step 250: "nan" always; "die" always; "die once" if it can remove `flag`.
    "typo" and "old step" strike at the first step.
    `scale` multiplies rewards. With `count_in`, its steps are counted in that folder.
    With `hold`, it stands still while `flag` exists, once the sweep in `folder` has got that far.
    """

    observation_space = gymnasium.spaces.Box(-1, 1, (4,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config=None):
        self.config = config or {}
        self.steps = 0
        assert list(self.config.get("payouts", [0])) == [0], "an integer key became text"
        folder = self.config.get("count_in")
        self.counter = folder and Path(folder, f"{os.getpid()}.count").open("ab", buffering=0)  # noqa: SIM115

    def close(self):
        if self.counter:
            self.counter.close()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.config.get("length", 20)
        return self.observe(), {}

    def observe(self):
        self.observation = self.np_random.uniform(-1, 1, 4).astype(np.float32)
        return self.observation

    def step(self, action):
        self.steps += 1
        self.left -= 1
        reward = float(self.observation[0]) * (1 if action else -1) * self.config.get("scale", 1)
        if self.counter:
            self.counter.write(b".")
        if "wait_s" in self.config:
            time.sleep(self.config["wait_s"])
        if self.config.get("fault") == "typo":
            return self.observaton
        if self.config.get("fault") == "old step":
            return self.observe(), reward, False, {}
        if self.steps == 250:
            reward += self.strike(self.config.get("fault"))
        if "hold" in self.config and self.steps % 50 == 0:
            self.hold(Path(self.config["flag"]), self.config["folder"])
        return self.observe(), reward, self.left == 0, False, {}

    def strike(self, fault):
        if fault == "die once" and os.path.exists(self.config["flag"]):
            os.remove(self.config["flag"])
            os._exit(1)
        if fault == "die":
            os._exit(1)
        return math.nan if fault == "nan" else 0

    def hold(self, flag, folder):
        if not flag.exists():
            return
        trials = read_journal(folder).trials.values()
        running = [trial for trial in trials if trial.status == "running" and trial.checkpoints]
        if self.config["hold"] == "after an exploit":
            due = any(trial.restart_point()[1] != trial.initial_config for trial in running)
        else:
            due = running and any(trial.status == "finished" for trial in trials)
        if due:
            flag.with_name("held").touch()
            while flag.exists():
                time.sleep(0.05)


def rule(obs):
    """The best there is, for `Sign`."""
    return int(obs[0] > 0)


def poor_rule(obs):
    return int(obs[0] > 0.7)


def lever_rule(obs):
    return np.sign(obs[0])


class Lever(Sign):
    """With a continuous action, of which only the sign counts."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def step(self, action):
        return super().step(action[0] > 0)


class Gathering(Sign):
    """It goes on only once four processes have got that far."""

    def strike(self, fault):
        folder = Path(self.config["gather_in"])
        (folder / f"{os.getpid()}.pid").touch()
        while len(list(folder.glob("*.pid"))) < 4:
            time.sleep(0.05)
        return 0


def counted_steps(folder):
    return sum(file.stat().st_size for file in folder.glob("*.count"))


def small_sweep(config=None, **settings):
    return {
        "algorithm": "dqn",
        "env": "tests.sweep.small:Sign",
        "timesteps": 400,
        "trials": 3,
        "tracking": {"mlflow": False},
        "config": {
            "model": {"fcnet_hiddens": [8]},
            "learning_starts": 32,
            "buffer_size": 200,
            "train_batch_size": 8,
            "timesteps_per_iteration": 100,
            "evaluation_duration": 2,
            # Evaluation has an environment of its own, which must stay sound.
            "evaluation_config": {"env_config": {"fault": None}},
            **(config or {}),
        },
        "space": {"lr": {"loguniform": [1e-4, 1e-2]}},
        **settings,
    }
