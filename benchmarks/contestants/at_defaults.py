"""tune_rl's default config with at most one change: `python at_defaults.py WORKLOAD`."""

import sys

import gymnasium as gym
from common import report_rate

from tune_rl import get_trainer

CONTINUOUS = ("sac", "td3", "apex_td3")
OF_PPO = {
    "elu": {"model": {"fcnet_activation": "elu"}},
    "swish": {"model": {"fcnet_activation": "swish"}},
    "lstm": {"model": {"use_lstm": True}},
    "env_processes": {"env_processes": True},
    "AsyncVectorEnv": {"env": lambda c: gym.make_vec("CartPole-v1", c.num_envs, "async")},
}


def train(workload: str) -> None:
    algorithm, _, is_unevaluated = ("ppo" if workload in OF_PPO else workload).partition("-")
    config = {"env": "Pendulum-v1" if algorithm in CONTINUOUS else "CartPole-v1", "seed": 0}
    config |= {"num_workers": 0} | OF_PPO.get(workload, {})
    trainer = get_trainer(algorithm)(
        config | ({"evaluation_interval": None} if is_unevaluated else {})
    )
    report_rate(lambda: (trainer.train()["timesteps_total"], 0), warm_up=2000, seconds=4)
    trainer.stop()


if __name__ == "__main__":
    train(sys.argv[1])
