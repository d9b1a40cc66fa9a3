"""tune_rl's default config with at most one change: `python at_defaults.py NAME [WAY]`.

NAME is an algorithm, or a feature of PPO. WAY is one of `WAYS`.
"""

import json
import sys
import tempfile
import time

import gymnasium as gym
from common import report_rate

from tune_rl import get_trainer

SECONDS = 4
CONTINUOUS = ("sac", "td3", "apex_td3")
OF_PPO = {
    "elu": {"model": {"fcnet_activation": "elu"}},
    "swish": {"model": {"fcnet_activation": "swish"}},
    "lstm": {"model": {"use_lstm": True}},
    "env_processes": {"env_processes": True},
    "AsyncVectorEnv": {"env": lambda c: gym.make_vec("CartPole-v1", c.num_envs, "async")},
}


def train(algorithm: str, config: dict, warm_up: int = 2000) -> None:
    trainer = get_trainer(algorithm)(config)
    report_rate(lambda: (trainer.train()["timesteps_total"], 0), warm_up, SECONDS)
    trainer.stop()


def unevaluated(algorithm: str, config: dict) -> None:
    train(algorithm, config | {"evaluation_interval": None})


def later(algorithm: str, config: dict) -> None:
    train(algorithm, config, warm_up=200_000)


def large(algorithm: str, config: dict) -> None:
    env = "Humanoid-v5" if algorithm in CONTINUOUS else "minatar:MinAtar/SpaceInvaders-v1"
    train(algorithm, config | {"env": env, "horizon": 1000})


def report_arrivals(arrivals: list[tuple[float, int]]) -> None:
    """From the times and the steps of a trial's results, after the same warm-up as `train`."""
    (start, first), *_, (end, last) = (each for each in arrivals if each[1] >= 2000)
    print(json.dumps({"rate": (last - first) / (end - start)}))


def tune_run(algorithm: str, config: dict) -> None:
    from ray import tune

    from tune_rl.workers.cluster import using_ray

    arrivals = []

    class Clock(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            arrivals.append((time.time(), result["timesteps_total"]))

    with using_ray(None), tempfile.TemporaryDirectory() as folder:
        options = {"stop": {"time_total_s": SECONDS + 1}, "storage_path": folder}
        tune.run(get_trainer(algorithm), config=config, callbacks=[Clock()], **options)
    report_arrivals(arrivals)


def command(algorithm: str, config: dict) -> None:
    """What `tune-rl run` calls, with its journal, checkpoints and MLflow."""
    from tune_rl import run_sweep
    from tune_rl.records.reader import read_journal

    sweep = {"algorithm": algorithm, "env": config.pop("env"), "config": config, "space": {}}
    with tempfile.TemporaryDirectory() as folder:
        run_sweep(sweep | {"timesteps": 10**6, "stop": {"seconds": SECONDS + 1}}, folder)
        [trial] = read_journal(folder).trials.values()
    report_arrivals([(result.time, result.timesteps) for result in trial.results])


WAYS = {way.__name__: way for way in (train, unevaluated, later, large, tune_run, command)}

if __name__ == "__main__":
    name, way, *_ = *sys.argv[1:], "train"
    config = {"env": "Pendulum-v1" if name in CONTINUOUS else "CartPole-v1", "seed": 0}
    WAYS[way]("ppo" if name in OF_PPO else name, config | {"num_workers": 0} | OF_PPO.get(name, {}))
