"""tune_rl on one workload: `python ours.py WORKLOAD`."""

import json
import os
import sys
import time

import gymnasium as gym
import numpy as np
from common import SAC_SIZES, SWEEP_RATES, SWEEP_RESULTS, SWEEP_STEPS_A_RESULT, report_rate

PPO = {
    "env": "CartPole-v1",
    "lr": 3e-4,
    "num_envs_per_worker": 8,
    "rollout_fragment_length": 256,
    "train_batch_size": 2048,
    "sgd_minibatch_size": 64,
    "num_sgd_iter": 10,
    "kl_coeff": 0,
}
DQN = {
    "env": "CartPole-v1",
    "rollout_fragment_length": 4,
    "train_batch_size": 64,
    "prioritized_replay": False,
    "double_q": False,
    "dueling": False,
    "n_step": 1,
    "model": {"fcnet_activation": "relu"},
}
BREAKOUT = {"env": "minatar.gym:BaseEnv", "env_config": {"game": "breakout"}}
BATCHED = PPO | {"num_envs_per_worker": 256, "rollout_fragment_length": 32, "lr": 1e-3}
BATCHED |= {"train_batch_size": 8192, "sgd_minibatch_size": 1024, "num_sgd_iter": 2}


def cartpoles(config):
    return gym.make_vec("CartPole-v1", config.num_envs)


def masked_cartpole(config):
    """Allows both actions, so that it learns as CartPole does."""
    env, mask = gym.make("CartPole-v1", disable_env_checker=True), np.ones(2, bool)
    env.action_masks = lambda: mask
    return env


WORKLOADS = {
    "ppo-batched": ("ppo", BATCHED | {"env": cartpoles}),
    "ppo-vector": ("ppo", PPO | {"env": cartpoles}),
    "ppo-masked": ("ppo", PPO | {"env": masked_cartpole}),
    "rainbow": ("rainbow", {"env": "CartPole-v1"}),
    "rainbow-torch": ("rainbow", {"env": "CartPole-v1", "backend": "torch"}),
    "ppo-cartpole": ("ppo", PPO),
    "ppo-pendulum": ("ppo", PPO | {"env": "Pendulum-v1", "gamma": 0.9, "lr": 1e-3}),
    "ppo-custom": ("ppo", PPO | {"model": {"custom_model": "mlp"}}),
    "dqn-small": ("dqn", DQN),
    "dqn-wide": (
        "dqn",
        DQN
        | {"model": DQN["model"] | {"fcnet_hiddens": [256, 256]}, "timesteps_per_iteration": 1024}
        | {"rollout_fragment_length": 256, "training_intensity": 32},
    ),
    "dqn-minatar": (
        "dqn",
        DQN
        | BREAKOUT
        | {"model": DQN["model"] | {"fcnet_hiddens": [128]}, "lr": 2.5e-4}
        | {"rollout_fragment_length": 1, "train_batch_size": 32, "timesteps_per_iteration": 500},
    ),
    "ppo-minatar": (
        "ppo",
        PPO | BREAKOUT | {"model": {"fcnet_hiddens": [128], "fcnet_activation": "relu"}},
    ),
    "pqn-minatar": (
        "pqn",
        BREAKOUT
        | {"model": {"fcnet_hiddens": [128]}, "lr": 5e-4, "num_envs_per_worker": 128}
        | {"train_batch_size": 4096, "sgd_minibatch_size": 128, "num_sgd_iter": 2},
    ),
    "apex": (
        "apex",
        {
            "env": "CartPole-v1",
            "num_workers": 3,
            "optimizer": {"num_replay_buffer_shards": 2},
            "rollout_fragment_length": 50,
            "train_batch_size": 512,
            "training_intensity": 4,
            "model": DQN["model"],
            "hiddens": [64],
            "buffer_size": 20_000,
            "target_network_update_freq": 500,
        },
    ),
}
for name, (width, rows) in SAC_SIZES.items():
    sizes = {"model": {"fcnet_hiddens": [width, width]}, "train_batch_size": rows}
    WORKLOADS[name] = "sac", {"env": "Pendulum-v1", "timesteps_per_iteration": 200, **sizes}
SLOW_TO_LEARN = ("sac-wide",)
COMMON = {"seed": 0, "evaluation_interval": None}
COMMON |= {"observation_filter": "NoFilter", "reward_filter": "NoFilter"}  # as the peers have it


def register(workload: str) -> None:
    import tune_rl

    if workload == "ppo-custom":
        from torch import nn

        class Mlp(nn.Sequential):
            def __init__(self, observation_space, action_space, num_outputs):
                first = nn.Linear(observation_space.shape[0], 64)
                super().__init__(first, nn.Tanh(), nn.Linear(64, num_outputs), nn.Tanh())

        tune_rl.ModelCatalog.register_custom_model("mlp", Mlp)
    if workload.endswith("minatar"):
        from minatar.gym import BaseEnv

        tune_rl.register_env("minatar.gym:BaseEnv", lambda config: BaseEnv(**config))


def train(workload: str) -> None:
    from tune_rl import get_trainer

    register(workload)
    algorithm, config = WORKLOADS[workload]
    trainer = get_trainer(algorithm)(config=config | COMMON)
    returns = []

    def advance() -> tuple[int, int]:
        result = trainer.train()
        returns.append(result["episode_reward_mean"])
        return result["timesteps_total"], trainer.get_policy().num_updates

    seconds = 40 if workload in SLOW_TO_LEARN else 5
    report_rate(advance, 1200 if algorithm == "sac" else 2048, seconds, returns)
    trainer.stop()


def sweep(callbacks: list) -> None:
    """In the working directory."""
    import ray
    from ray import tune

    from tune_rl import PPOTrainer

    ray.init(address="local", num_cpus=2, include_dashboard=False)
    searched = {"lr": tune.grid_search(SWEEP_RATES)}
    tune.run(
        PPOTrainer,
        config=PPO | COMMON | searched | {"timesteps_per_iteration": SWEEP_STEPS_A_RESULT},
        name="sweep",
        storage_path=os.getcwd(),
        metric="score",
        mode="max",
        stop={"timesteps_total": SWEEP_RESULTS * SWEEP_STEPS_A_RESULT},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        reuse_actors=True,
        callbacks=callbacks,
        verbose=0,
    )


def first_results() -> None:
    """One iteration of each kind of kernel, from start to end."""
    from tune_rl import get_trainer

    for workload in ("ppo-cartpole", "ppo-pendulum"):
        get_trainer("ppo")(config=WORKLOADS[workload][1]).train()
    for algorithm in ("apex", "rainbow"):
        get_trainer(algorithm)(config={"num_workers": 0}, env="CartPole-v1").train()
    for algorithm in ("sac", "td3"):
        get_trainer(algorithm)(config={"timesteps_per_iteration": 1010}, env="Pendulum-v1").train()


def replay(capacity: int) -> None:
    import psutil

    from tune_rl.nn.compiled.random import new_rng
    from tune_rl.replay.buffer import PrioritizedReplayBuffer

    rng, stream = np.random.default_rng(0), new_rng(0)
    rows = {name: np.ones((1000, 4), np.float32) for name in ("obs", "new_obs")}
    rows |= {name: np.ones(1000, np.float32) for name in ("rewards", "n_steps")}
    rows |= {"actions": np.ones(1000, np.int64), "terminateds": np.ones(1000, bool)}
    priorities = rng.random((2001, 512), np.float32)

    def use(buffer: PrioritizedReplayBuffer, times: int) -> float:
        for _ in range(buffer.capacity // 1000):
            buffer.add(rows)
        start = time.perf_counter()
        for index in range(times):
            buffer.update_priorities(buffer.sample(512, 0.4, stream)["ids"], priorities[index])
        return (time.perf_counter() - start) / times

    use(PrioritizedReplayBuffer(1000, 0.6), 1)  # loads the kernels
    before = psutil.Process().memory_info().rss
    cost = use(buffer := PrioritizedReplayBuffer(capacity, 0.6), 2000)
    row_bytes = (psutil.Process().memory_info().rss - before) / len(buffer)
    raw = sum(column.nbytes for column in rows.values()) / 1000
    print(json.dumps({"microseconds": 1e6 * cost, "row_bytes": row_bytes, "raw_row_bytes": raw}))


if __name__ == "__main__":
    name = sys.argv[1]
    if name == "sweep":
        from tune_rl.tracking import MLflowCallback

        sweep([MLflowCallback("sqlite:///mlflow.db")])
    elif name == "first-results":
        first_results()
    elif name == "replay":
        replay(int(sys.argv[2]))
    else:
        train(name)
