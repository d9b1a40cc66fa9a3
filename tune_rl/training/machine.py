"""A trial and the machine that it runs on: memory, GPUs, threads and load."""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator

import psutil
import ray
from threadpoolctl import ThreadpoolController

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.optimizers import ReplayConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.sampling.run_spec import RunSpec


def check_replay_fits(run_spec: RunSpec) -> None:
    config = run_spec.config
    if not isinstance(config, ReplayConfig) or config.in_evaluation:
        return
    row_bytes = 0
    for policy_id in run_spec.trained:
        encoder = ObservationEncoder(run_spec.policies[policy_id].observation_space)
        obs_bytes = math.prod(encoder.shape) * encoder.dtype.itemsize
        # How well observations compress is unknown, so only the smallest possible size counts.
        row_bytes += 2 * (50 if config.compress_observations else obs_bytes)
        row_bytes += 17 + 20 * config.prioritized_replay  # the other columns, and the sum tree
    needed = row_bytes * config.buffer_size * config.num_seeds
    available = psutil.virtual_memory().total
    if config.num_shard_actors and ray.is_initialized():
        available = max(available, ray.cluster_resources().get("memory", 0))
    if needed > available:
        raise ConfigError(
            f"buffer_size: {config.buffer_size:,} rows need {needed / 1e9:,.1f} GB, but there are "
            f"{available / 1e9:,.1f} GB of memory. Lower it, or set compress_observations."
        )


def check_local_gpu(config: AlgorithmConfig) -> None:
    if config.num_gpus and not config.num_learner_actors:
        import torch

        if not torch.cuda.is_available():
            raise ConfigError(
                f"num_gpus: this trial needs {config.num_gpus:g} GPUs, but torch has 0 available."
            )


@functools.cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def limited_threads(cores: int) -> Iterator[None]:
    """Keep BLAS and torch to the reserved cores, and give the caller its settings back."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else cores
    with _blas_libraries().limit(limits=cores):
        try:
            if torch and before != cores:
                torch.set_num_threads(cores)
            yield
        finally:
            if torch and before != cores:
                torch.set_num_threads(before)


def load() -> dict[str, float]:
    return {
        "cpu_util_percent": psutil.cpu_percent(),
        "ram_util_percent": psutil.virtual_memory().percent,
        "process_memory_mb": psutil.Process().memory_info().rss / 1e6,
    }
