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
from tune_rl.config.limits import MAX_ENV_PROCESSES, check_memory
from tune_rl.config.optimizers import ReplayConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.images import Image, find_images
from tune_rl.nn.observations import ObservationEncoder, RowLayout
from tune_rl.packing import shares_frames
from tune_rl.sampling.run_spec import RunSpec

_PROCESS_BYTES = 150e6  # the least that an actor takes
_ENV_PROCESS_BYTES = 20e6  # Python, NumPy and Gymnasium
_STACK_ENTRY_BYTES = 32
_WEIGHT_BYTES = 32  # with its gradient, Adam's moments, and a target or a second network


def check_fits(run_spec: RunSpec) -> None:
    """Refuse what cannot fit in memory, before any of it is allocated. Sizes are lower bounds."""
    config = run_spec.config
    _check_env_processes(run_spec)
    for policy_id in run_spec.trained:
        own, layout = config.for_policy(policy_id), _row_layout(run_spec, policy_id)
        model = own.model
        images = [] if model.custom_model else find_images(layout, model.conv_filters)
        for key, weights in _weights(own, layout, images).items():
            total = weights * config.num_seeds
            check_memory(key, f"{total:,} weights", total * _WEIGHT_BYTES)
        # A row's two observations are held twice while a batch is put together, and a layer's
        # outputs while its values are computed.
        row_bytes = 4 * _observation_bytes(layout) + 32
        sampled = config.fragment_length * config.num_envs_per_worker
        batch_bytes = 50 if config.compress_observations else row_bytes
        check_memory(
            "train_batch_size",
            f"{config.train_batch_size:,} rows",
            config.train_batch_size * (batch_bytes + 4 * max(model.fcnet_hiddens, default=0)),
        )
        check_memory("rollout_fragment_length", f"{sampled:,} rows", sampled * row_bytes)
        outputs = sum(math.prod(each.output_shape) for image in images for each in image.layers())
        rows = getattr(own, "sgd_minibatch_size", None) or config.train_batch_size
        # Each output has its gradient too.
        check_memory("model.conv_filters", f"the outputs for {rows:,} rows", rows * outputs * 8)
    _check_replay_fits(run_spec)


def _row_layout(run_spec: RunSpec, policy_id: str) -> RowLayout:
    """Without the actions of a stack, which add little."""
    frame = ObservationEncoder(run_spec.policies[policy_id].observation_space)
    count = run_spec.config.for_policy(policy_id).frame_stack
    # The stack's own tables take several numbers for each entry.
    check_memory("frame_stack", f"{count:,} frames", count * frame.size * _STACK_ENTRY_BYTES)
    return frame if count == 1 else FrameStack(frame, count, None)


def _observation_bytes(layout: RowLayout) -> int:
    return math.prod(layout.shape) * layout.dtype.itemsize


def _weights(config: AlgorithmConfig, layout: RowLayout, images: list[Image]) -> dict[str, int]:
    """How many each key asks for."""
    model = config.model
    gained = sum(image.features - math.prod(image.shape) for image in images)
    inputs = 1 if model.custom_model else layout.size + gained
    dense, cells = [inputs, *model.fcnet_hiddens], model.lstm_cell_size * model.use_lstm
    chains = {
        "model.fcnet_hiddens": dense[-1:] if model.custom_model else dense,
        "model.lstm_cell_size": [dense[-1] + cells, 4 * cells],
        "hiddens": [dense[-1], *getattr(config, "hiddens", ())],
        "critic_hiddens": [inputs, *(getattr(config, "critic_hiddens", None) or ())],
    }
    layers = [layer for image in images for layer in image.layers()]
    filters = sum(each.filters * each.input_shape[0] * math.prod(each.kernel) for each in layers)
    # Chosen filters also answer for the dense layer that reads what they put out.
    reading = math.prod(dense[:2]) if model.conv_filters else 0
    return {"model.conv_filters": filters + reading} | {
        key: sum(map(math.prod, itertools.pairwise(chain))) for key, chain in chains.items()
    }


def _env_processes_per_worker(run_spec: RunSpec) -> int:
    config = run_spec.config
    is_used = config.env_processes is True and not (run_spec.is_vector or config.in_evaluation)
    return config.num_envs_per_worker if is_used else 0


def _check_env_processes(run_spec: RunSpec) -> None:
    """Those that share a machine for certain."""
    config = run_spec.config
    count = _env_processes_per_worker(run_spec) * (1 if config.num_workers else config.num_seeds)
    what = f"{count:,} environments in processes of their own"
    if count > MAX_ENV_PROCESSES:
        raise ConfigError(
            f"num_envs_per_worker: {what} are over the limit of {MAX_ENV_PROCESSES:,}."
        )
    if not config.num_workers:
        check_memory("num_envs_per_worker", what, count * _ENV_PROCESS_BYTES)


def check_actors_fit(run_spec: RunSpec) -> None:
    """Actors that reserve no whole core are neither queued nor given new nodes by Ray."""
    config = run_spec.config
    each = config.num_workers + config.num_shard_actors + config.num_learner_actors
    count, key = each * config.num_seeds, "num_workers" if config.num_seeds < each else "num_seeds"
    if count > ray.cluster_resources().get("CPU", 0) and not config.num_cpus_per_worker:
        check_memory(key, f"{count:,} processes", count * _PROCESS_BYTES, _cluster_memory())
    if envs := _env_processes_per_worker(run_spec) * config.num_workers * config.num_seeds:
        what = f"{envs:,} environments in processes of their own"
        check_memory("num_envs_per_worker", what, envs * _ENV_PROCESS_BYTES, _cluster_memory())


def _cluster_memory() -> float:
    return ray.cluster_resources().get("memory", 0) if ray.is_initialized() else 0


def replay_row_bytes(run_spec: RunSpec, config: ReplayConfig) -> int:
    row_bytes = 0
    for policy_id in run_spec.trained:
        layout = _row_layout(run_spec, policy_id)
        # How well observations compress is unknown, so only the smallest possible size counts.
        if config.compress_observations:
            row_bytes += 2 * 50
        elif isinstance(layout, FrameStack) and shares_frames(layout):
            # One new frame, and both observations' references to theirs.
            row_bytes += _observation_bytes(layout.frame) + 2 * 8 * (layout.count + 1)
        else:
            row_bytes += 2 * _observation_bytes(layout)
        row_bytes += 17 + 20 * config.prioritized_replay  # the other columns, and the sum tree
    return row_bytes


def _check_replay_fits(run_spec: RunSpec) -> None:
    config = run_spec.config
    if not isinstance(config, ReplayConfig) or config.in_evaluation:
        return
    check_memory(
        "buffer_size",
        f"{config.buffer_size:,} rows",
        replay_row_bytes(run_spec, config) * config.buffer_size * config.num_seeds,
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
