"""A trial and the machine that it runs on: memory, GPUs, threads and load."""

import contextlib
import functools
import itertools
import math
import sys
from collections.abc import Iterator

import psutil
import ray
from threadpoolctl import ThreadpoolController

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.limits import check_memory
from tune_rl.config.optimizers import ReplayConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.sampling.run_spec import RunSpec

_PROCESS_BYTES = 150e6  # the least that an actor takes
_WEIGHT_BYTES = 32  # with its gradient, Adam's moments, and a target or a second network


def check_fits(run_spec: RunSpec) -> None:
    """Refuse what cannot fit in memory, before any of it is allocated. Sizes are lower bounds."""
    config = run_spec.config
    for policy_id in run_spec.trained:
        encoder = ObservationEncoder(run_spec.policies[policy_id].observation_space)
        own = config.for_policy(policy_id)
        for key, weights in _weights(own, encoder).items():
            total = weights * config.num_seeds
            check_memory(key, f"{total:,} weights", total * _WEIGHT_BYTES)
        # A row's two observations are held twice while a batch is put together, and a layer's
        # outputs while its values are computed.
        row_bytes = 4 * own.frame_stack * math.prod(encoder.shape) * encoder.dtype.itemsize + 32
        sampled = config.fragment_length * config.num_envs_per_worker
        batch_bytes = 50 if config.compress_observations else row_bytes
        check_memory(
            "train_batch_size",
            f"{config.train_batch_size:,} rows",
            config.train_batch_size * (batch_bytes + 4 * max(own.model.fcnet_hiddens, default=0)),
        )
        check_memory("rollout_fragment_length", f"{sampled:,} rows", sampled * row_bytes)
    _check_replay_fits(run_spec)


def _weights(config: AlgorithmConfig, encoder: ObservationEncoder) -> dict[str, int]:
    """How many each key asks for."""
    model = config.model
    inputs = encoder.size if len(encoder.model_shape) == 1 and not model.custom_model else 1
    channels = [1, *(each[0] for each in model.conv_filters or ())]
    dense, cells = [inputs, *model.fcnet_hiddens], model.lstm_cell_size * model.use_lstm
    chains = {
        "model.conv_filters": channels,
        "model.fcnet_hiddens": dense[-1:] if model.custom_model else dense,
        "model.lstm_cell_size": [dense[-1] + cells, 4 * cells],
        "hiddens": [dense[-1], *getattr(config, "hiddens", ())],
        "critic_hiddens": [inputs, *(getattr(config, "critic_hiddens", None) or ())],
    }
    return {key: sum(map(math.prod, itertools.pairwise(chain))) for key, chain in chains.items()}


def check_actors_fit(config: AlgorithmConfig) -> None:
    """Actors that reserve no whole core are neither queued nor given new nodes by Ray."""
    each = config.num_workers + config.num_shard_actors + config.num_learner_actors
    count, key = each * config.num_seeds, "num_workers" if config.num_seeds < each else "num_seeds"
    if count > ray.cluster_resources().get("CPU", 0) and not config.num_cpus_per_worker:
        check_memory(key, f"{count:,} processes", count * _PROCESS_BYTES, _cluster_memory())


def _cluster_memory() -> float:
    return ray.cluster_resources().get("memory", 0) if ray.is_initialized() else 0


def _check_replay_fits(run_spec: RunSpec) -> None:
    config = run_spec.config
    if not isinstance(config, ReplayConfig) or config.in_evaluation:
        return
    row_bytes = 0
    for policy_id in run_spec.trained:
        encoder = ObservationEncoder(run_spec.policies[policy_id].observation_space)
        obs_bytes = math.prod(encoder.shape) * encoder.dtype.itemsize
        # How well observations compress is unknown, so only the smallest possible size counts.
        if config.compress_observations:
            row_bytes += 2 * 50
        else:  # a stack's frames are stored once
            row_bytes += obs_bytes * (2 if config.for_policy(policy_id).frame_stack == 1 else 1)
        row_bytes += 17 + 20 * config.prioritized_replay  # the other columns, and the sum tree
    check_memory(
        "buffer_size",
        f"{config.buffer_size:,} rows",
        row_bytes * config.buffer_size * config.num_seeds,
        _cluster_memory() if config.num_shard_actors else 0,
        "Lower it, or set compress_observations.",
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
