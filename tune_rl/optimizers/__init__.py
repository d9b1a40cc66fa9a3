"""Policy optimizers: the loops that decide when to sample, replay and learn."""

from tune_rl.optimizers.async_replay import AsyncReplayOptimizer
from tune_rl.optimizers.async_samples import AsyncSamplesOptimizer
from tune_rl.optimizers.sync_replay import SyncReplayOptimizer
from tune_rl.optimizers.sync_sgd import SyncSGDOptimizer

__all__ = [
    "AsyncReplayOptimizer",
    "AsyncSamplesOptimizer",
    "SyncReplayOptimizer",
    "SyncSGDOptimizer",
]
