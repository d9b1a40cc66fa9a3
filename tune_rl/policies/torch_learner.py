"""Updates on the torch back end: of any loss, alone or in a process group."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed

from tune_rl.arrays import Integers
from tune_rl.batch import Batch, Stats
from tune_rl.nn.compiled.random import skipped
from tune_rl.nn.seeding import seeded_torch
from tune_rl.nn.torch.network import Tensors, TorchNetwork
from tune_rl.policies.learning_policy import LearningPolicy


class TorchLearner:
    """Minimises the policy's `loss`. For several networks, a subclass overrides `step`."""

    def __init__(self, policy: LearningPolicy) -> None:
        self.policy: Any = policy  # whose config is its family's
        self.networks = [
            each for each in policy.networks.values() if isinstance(each, TorchNetwork)
        ]
        self.network = self.networks[0]
        self.rank, self.world_size = 0, 1  # a learner group sets these
        has_noise = any(network.architecture.noise for network in self.networks)
        has_users_code = policy.config.model.custom_model or not policy.is_built_in
        self._may_draw = bool(has_noise or has_users_code)

    def step(self, batch: Tensors, share: float | None) -> Tensors:
        """One update. Its statistics include `total_loss` and `grad_gnorm`."""
        loss, stats = self.policy.loss(batch)
        norm = self.network.minimize(loss, share)
        stats = {name: torch.as_tensor(value).detach() for name, value in stats.items()}
        return {**stats, "total_loss": loss.detach(), "grad_gnorm": norm}

    def update(self, batch: Batch, minibatches: Integers | None = None) -> Stats:
        """A step on each line of row numbers, or on the whole batch. Returns mean statistics."""
        policy = self.policy
        # A copy, so that the policy shuffles alike with any loss, model and back end.
        with seeded_torch(skipped(policy.rng, policy.num_updates) if self._may_draw else None):
            if not policy.config.profile_dir or policy.num_updates:
                return self._update(batch, minibatches)
            with torch.profiler.profile(record_shapes=True, acc_events=True) as profile:
                stats = self._update(batch, minibatches)
        folder = Path(policy.config.profile_dir).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        profile.export_chrome_trace(str(folder / f"update-{os.getpid()}-{id(policy):x}.json"))
        return stats

    def _update(self, batch: Batch, minibatches: Integers | None) -> Stats:
        for network in self.networks:
            network.set_mode(training=True, noisy=True)
        loaded = {name: self.network.tensor(column) for name, column in batch.items()}
        if minibatches is None:
            return _as_numbers(self.step(loaded, None))
        sizes = batch["mask"].sum(1) if "mask" in batch else np.ones(len(batch["obs"]))
        totals: Tensors = {}
        for rows in minibatches:
            # Each learner's mean counts by its share of the steps, which padding can skew.
            own = rows[self.rank :: self.world_size]
            share = float(sizes[own].sum() / sizes[rows].sum())
            index = self.network.tensor(own if len(own) else rows)
            minibatch = {name: column.index_select(0, index) for name, column in loaded.items()}
            stats = self.step(minibatch, share if self.world_size > 1 else None)
            if self.world_size > 1:
                _agree_on_extremes(stats)
            for name, value in stats.items():
                totals[name] = totals.get(name, 0) + value * (share / len(minibatches))
        if self.world_size > 1:
            for total in totals.values():
                distributed.all_reduce(total)
        return _as_numbers(totals)


def _agree_on_extremes(stats: Tensors) -> None:
    """Those of the whole minibatch are not the mean of each learner's own."""
    extremes = {"min_q": distributed.ReduceOp.MIN, "max_q": distributed.ReduceOp.MAX}
    for name, operation in extremes.items():
        if name in stats:
            distributed.all_reduce(stats[name], operation)


def _as_numbers(stats: Tensors) -> Stats:
    return {
        name: value.cpu().numpy() if name == "td_error" else value.item()
        for name, value in stats.items()
    }
