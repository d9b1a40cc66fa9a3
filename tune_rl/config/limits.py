"""The largest sizes that a config may ask for, and the memory that there is for them."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import psutil

from tune_rl.errors import ConfigError

# For a list, the limit of each number in it. An algorithm need not have every key.
LIMITS = {
    "num_seeds": 1000,
    "num_workers": 4096,
    "num_learners": 4096,
    "num_gpus": 4096,
    "optimizer.num_replay_buffer_shards": 4096,
    "optimizer.sample_task_depth": 4096,
    "optimizer.replay_task_depth": 4096,
    "num_envs_per_worker": 65_536,
    "train_batch_size": 10_000_000,
    "rollout_fragment_length": 10_000_000,
    "evaluation_duration": 1_000_000,
    "frame_stack": 1000,
    "n_step": 1_000_000,
    "model.fcnet_hiddens": 65_536,
    "model.conv_filters": 4096,
    "model.lstm_cell_size": 65_536,
    "hiddens": 65_536,
    "critic_hiddens": 65_536,
    "num_atoms": 65_536,
    "exploration_config.hold": 1_000_000,
}
MAX_LAYERS = 1000
MAX_ENV_PROCESSES = 4096  # on one machine


def check_limits(config: Any) -> None:
    problems = []
    for key, limit in LIMITS.items():
        value = functools.reduce(lambda at, name: getattr(at, name, 0), key.split("."), config)
        if isinstance(value, list) and len(value) > MAX_LAYERS:
            problems.append(f"{key}: {len(value):,} layers are over the limit of {MAX_LAYERS:,}.")
        elif (largest := _largest(value)) > limit:
            problems.append(f"{key}: {largest:,} is over the limit of {limit:,}.")
    if problems:
        raise ConfigError("\n".join(problems))


def _largest(value: Any) -> float:
    if isinstance(value, list | tuple):
        return max(map(_largest, value), default=0)
    return value if isinstance(value, int | float) else 0


def memory_limit() -> float:
    """The machine's memory in bytes, or less under `ulimit -v` or in a container."""
    limits = [psutil.virtual_memory().total]
    if psutil.LINUX:
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return float(min(limit for limit in limits if limit > 0))


def check_memory(
    key: str, what: str, needed: float, available: float = 0, advice: str = "Lower it."
) -> None:
    """`available` is what a cluster has, if that counts too."""
    available = max(available, memory_limit())
    if needed > available:
        raise ConfigError(
            f"{key}: {what} need {needed / 1e9:,.1f} GB, but there are {available / 1e9:,.1f} GB "
            f"of memory. {advice}"
        )
