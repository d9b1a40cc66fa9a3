"""Stable-Baselines3 or SBX on one workload: `python baselines.py stable_baselines3 WORKLOAD`."""

import importlib
import os
import sys

import ray
import torch
from common import SAC_SIZES, SWEEP_RATES, SWEEP_RESULTS, SWEEP_STEPS_A_RESULT, report_rate
from ray import tune  # at the top, so that memory is measured with it, as in a trial
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor


class MinAtarFeatures(BaseFeaturesExtractor):
    def __init__(self, space):
        super().__init__(space, 16 * 8 * 8)
        self.conv = torch.nn.Conv2d(space.shape[-1], 16, 3)

    def forward(self, images):
        return self.conv(images.permute(0, 3, 1, 2)).relu().flatten(1)


class MinAtarEncoder(BaseFeaturesExtractor):
    """With the dense layer too, which the policy and the value function then share."""

    def __init__(self, space):
        super().__init__(space, 128)
        self.front, self.dense = MinAtarFeatures(space), torch.nn.Linear(16 * 8 * 8, 128)

    def forward(self, images):
        return self.dense(self.front(images)).relu()


def build(library: str, workload: str, **options):
    torch.set_num_threads(1)
    algorithms = importlib.import_module(library)
    if workload == "ppo-minatar":
        from minatar.gym import BaseEnv

        envs = make_vec_env(lambda: BaseEnv("breakout"), n_envs=8)
        options["policy_kwargs"] = {"net_arch": [], "features_extractor_class": MinAtarEncoder}
        return algorithms.PPO("MlpPolicy", envs, n_steps=256, batch_size=64, seed=0, **options)
    if workload.startswith("ppo"):
        envs = make_vec_env("CartPole-v1", n_envs=8)
        return algorithms.PPO("MlpPolicy", envs, n_steps=256, batch_size=64, seed=0, **options)
    if workload in SAC_SIZES:
        width, rows = SAC_SIZES[workload]
        options |= {"batch_size": rows, "policy_kwargs": {"net_arch": [width, width]}}
        options |= {"learning_rate": 1e-3, "buffer_size": 200_000, "learning_starts": 1000}
        return algorithms.SAC("MlpPolicy", "Pendulum-v1", seed=0, **options)
    env, policy = "CartPole-v1", {"net_arch": [64, 64]}
    options |= {"batch_size": 64, "train_freq": 4, "learning_rate": 1e-3}
    if workload == "dqn-wide":
        policy, options = {"net_arch": [256, 256]}, options | {"train_freq": 256}
        options["gradient_steps"] = 128
    if workload == "dqn-minatar":
        from minatar.gym import BaseEnv

        env = BaseEnv("breakout")
        policy = {"net_arch": [128], "features_extractor_class": MinAtarFeatures}
        options |= {"batch_size": 32, "train_freq": 1, "learning_rate": 2.5e-4}
    options |= {"buffer_size": 50_000, "learning_starts": 1000, "target_update_interval": 500}
    return algorithms.DQN("MlpPolicy", env, policy_kwargs=policy, seed=0, **options)


def train(library: str, workload: str) -> None:
    model, is_ppo = build(library, workload), workload.startswith("ppo")
    steps, warm_up = (200, 1200) if workload in SAC_SIZES else (2048 if is_ppo else 1024, 2048)

    def advance() -> tuple[int, int]:
        model.learn(steps, reset_num_timesteps=False)
        # PPO counts epochs, of 32 minibatches each.
        return model.num_timesteps, model._n_updates * (32 if is_ppo else 1)

    report_rate(advance, warm_up)


def trial(config: dict) -> None:
    from stable_baselines3.common.utils import safe_mean

    model = build("stable_baselines3", "ppo-cartpole", learning_rate=config["lr"])
    for _ in range(SWEEP_RESULTS):
        model.learn(SWEEP_STEPS_A_RESULT, reset_num_timesteps=False)
        score = safe_mean([episode["r"] for episode in model.ep_info_buffer])
        tune.report({"score": score, "timesteps_total": model.num_timesteps})


def sweep() -> None:
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    tune.run(
        trial,
        config={"lr": tune.grid_search(SWEEP_RATES)},
        storage_path=os.getcwd(),
        reuse_actors=True,
        callbacks=[MLflowLoggerCallback("sqlite:///mlflow.db", experiment_name="sweep")],
        verbose=0,
    )


if __name__ == "__main__":
    sweep() if sys.argv[2] == "sweep" else train(*sys.argv[1:])
