import pytest
from gymnasium import spaces

from tests.toys import Noise
from tests.trainers import run_python
from tune_rl import ConfigError, DQNTrainer
from tune_rl.config import PPOConfig

ABSURD = {
    "model.fcnet_hiddens": [10**7, 10**7],
    "num_envs_per_worker": 10**8,
    "num_workers": 10**6,
    "train_batch_size": 10**12,
    "num_seeds": 10**7,
}


@pytest.mark.parametrize("key", ABSURD)
def test_an_absurd_size_is_refused_against_its_limit(key):
    with pytest.raises(ConfigError, match=rf"{key}: [\d,]+ is over the limit of [\d,]+\."):
        PPOConfig.parse({key: ABSURD[key]})


def showing(*shape):
    space = spaces.Box(0, 255, shape, "uint8")
    return {"env": Noise, "env_config": {"spaces": (space, spaces.Discrete(2))}}


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"env_processes": True, "num_envs_per_worker": 5000}, "num_envs_per_worker"),
        ({"env_processes": True, "num_envs_per_worker": 50, "num_seeds": 100}, "num_envs_per_w"),
        ({"env_processes": True, "num_envs_per_worker": 1000}, "num_envs_per_worker"),
        ({"frame_stack": 500, "buffer_size": 2 * 10**6}, "buffer_size"),
        (showing(8, 8, 1) | {"frame_stack": 1000, "buffer_size": 10**6}, "buffer_size"),
        (showing(2000, 2000, 3) | {"frame_stack": 1000, "buffer_size": 1}, "frame_stack"),
        (showing(10, 10, 4) | {"model.conv_filters": [[65_536, 3, 1]]}, "model.conv_filters"),
        (showing(84, 84, 3) | {"model.conv_filters": [[4096, 1, 1]]}, "model.conv_filters"),
        (showing(10, 10, 4) | {"model.conv_filters": [[4096, 5, 1]] * 2}, "model.conv_filters"),
    ],
)
def test_sizes_that_multiply_are_refused_before_anything_is_built(monkeypatch, config, key):
    monkeypatch.setattr("tune_rl.config.limits.memory_limit", lambda: 8e9)
    with pytest.raises(ConfigError, match=f"^{key}"):
        DQNTrainer.check({"env": "CartPole-v1", "learning_starts": 1} | config)


def test_frames_that_stacks_share_count_once(monkeypatch):
    monkeypatch.setattr("tune_rl.config.limits.memory_limit", lambda: 8e9)
    config = showing(84, 84, 1) | {"frame_stack": 4, "buffer_size": 10**6}  # 7.2 GB
    assert DQNTrainer.check(config).buffer_size == 10**6


@pytest.mark.slow
def test_under_a_cap_on_memory_nothing_ends_in_a_memory_error():
    """The sizes of the second kind are within their limits, but do not fit."""
    too_large = [
        {"model.fcnet_hiddens": [60_000, 60_000]},
        {"train_batch_size": 10**7, "model.fcnet_hiddens": [1000]},
        {"num_workers": 4000},
        {"num_envs_per_worker": 60_000, "env_config": {"bytes": 10**6}},
        {"num_seeds": 1000, "model.fcnet_hiddens": [2000, 2000]},
    ]
    code = f"""
        import resource
        import ray
        from tests.toys import Counter
        from tune_rl import ConfigError, PPOTrainer

        class Heavy(Counter):
            def __init__(self, config):
                super().__init__(config)
                self.ballast = b"x" * config.get("bytes", 0)

        resource.setrlimit(resource.RLIMIT_AS, (16 * 10**9,) * 2)
        for config in {[{key: value} for key, value in ABSURD.items()] + too_large}:
            try:
                PPOTrainer(config=config, env=Heavy)
            except ConfigError as error:
                print("refused", str(error).partition(":")[0])
    """
    refused = [line.split()[1] for line in run_python(code).splitlines() if "refused" in line]
    wide = "model.fcnet_hiddens"
    assert refused == [
        *ABSURD,
        wide,
        "train_batch_size",
        "num_workers",
        "num_envs_per_worker",
        wide,
    ]
