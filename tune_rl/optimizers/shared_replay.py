"""A run that adds its steps to a shared replay, and learns from those of all runs."""

import math
import secrets
import zlib
from collections import deque
from typing import Any, ClassVar

import numpy as np
import ray

from tune_rl.arrays import Array, Integers
from tune_rl.batch import DEFAULT_POLICY_ID, Batch, MultiBatch, row_count, take
from tune_rl.config.optimizers import NStepConfig
from tune_rl.nn.compiled.random import Rng, integers
from tune_rl.nn.observations import RowLayout
from tune_rl.optimizers.sync_replay import LocalReplay, SyncReplayOptimizer
from tune_rl.packing import unpacked
from tune_rl.replay.shard import Priorities
from tune_rl.sampling.worker import SampleReport
from tune_rl.workers.resources import Placement
from tune_rl.workers.worker_set import WorkerSet

# Of the batches that one call fetches. They are drawn by the same priorities.
_MOST_ROWS, _MOST_BYTES = 4096, 2**23
_STREAM_BITS = 22


class SharedReplayView(LocalReplay):
    """A run's view of the shared rows: its own window, priorities and n-step returns."""

    def __init__(
        self, actor: Any, config: NStepConfig, layout: RowLayout, capacity: int, rng: Rng
    ) -> None:
        alpha = config.prioritized_replay_alpha if config.prioritized_replay else None
        super().__init__(min(config.buffer_size, capacity), alpha, False, rng)
        self._actor, self._config = actor, config
        self._added = 0
        self._fetched: deque[Batch] = deque()
        obs_bytes = math.prod(layout.shape) * layout.dtype.itemsize
        self._rows_a_call = min(_MOST_ROWS, _MOST_BYTES // (2 * obs_bytes))
        # Priorities to the power of alpha. A sum tree would take five times the memory.
        self._chances = np.zeros(0 if alpha is None else self.capacity, np.float32)
        self._highest = 1.0

    def take_new_rows(self, columns: list[str]) -> Batch:
        """The rows that have come since the last call. They get the highest priority so far."""
        rows: Batch
        rows, added = ray.get(self._actor.since.remote(self._added, columns))
        if self.alpha is not None:
            self._chances[np.arange(self._added, added) % self.capacity] = self._highest
        self._added = added
        return _writable(rows)

    def replay(self, count: int, beta: float) -> MultiBatch:
        if not self._fetched:
            self._fetch(max(self._rows_a_call // count, 1), count, beta)
        self._counts["batches_replayed"] += 1
        return {DEFAULT_POLICY_ID: self._fetched.popleft()}

    def _fetch(self, batches: int, size: int, beta: float) -> None:
        ids = self._drawn_ids(batches * size)
        call = self._actor.transitions.remote(ids, self._config.n_step, self._config.gamma)
        rows = _writable(ray.get(call))
        if self.alpha is not None:
            chances = self._chances[ids % self.capacity].reshape(batches, size)
            weights = (chances / chances.min(1, keepdims=True)) ** np.float32(-beta)
            rows |= {"ids": ids, "weights": weights.ravel()}
        self._fetched.extend(take(rows, slice(n * size, (n + 1) * size)) for n in range(batches))

    def _drawn_ids(self, count: int) -> Integers:
        held = min(self._added, self.capacity)
        if self.alpha is None:
            return self._added - held + integers(self.rng, held, count)
        totals = np.cumsum(self._chances[:held], dtype=np.float64)
        draws = integers(self.rng, 2**31, count) / 2**31 * totals[-1]
        places = np.searchsorted(totals, draws, side="right")
        newest = self._added - 1
        ids: Integers = newest - (newest - places) % self.capacity
        return ids

    def update_priorities(self, priorities: Priorities) -> None:
        assert self.alpha is not None
        ids, values = priorities[DEFAULT_POLICY_ID]
        is_held = ids >= self._added - self.capacity
        chances: Array = values**self.alpha
        self._chances[ids[is_held] % self.capacity] = chances[is_held]
        self._highest = max(self._highest, float(chances.max()))
        self._counts["priority_updates"] += 1

    def stats(self) -> dict[str, int]:
        return super().stats() | {
            "rows": min(self._added, self.capacity),
            "rows_added": self._added,
        }

    def nbytes(self) -> int:
        return self._chances.nbytes


def _writable(rows: Batch) -> Batch:
    """Arrays from Ray are read-only, which would compile the kernels again."""
    return {name: np.array(column) for name, column in rows.items()}


class SharedReplayOptimizer(SyncReplayOptimizer[Any]):
    """Goes before an algorithm's own optimizer among a class's bases.

    It first catches up with the rounds that were there when it began, one in each iteration. After
    that, an iteration acts for one round, and learns from all that have come since the last.

    All runs' steps count, so schedules move and updates are earned as in one long run. Only
    `num_env_steps_sampled` is the run's own.
    """

    actor_name: ClassVar[str]
    capacity: ClassVar[int]

    replay: SharedReplayView

    def __init__(self, workers: WorkerSet, config: NStepConfig, placement: Placement) -> None:
        super().__init__(workers, config, placement)
        self._actor: Any = ray.get_actor(self.actor_name)
        layout, rng = self.policies[DEFAULT_POLICY_ID].row_layout, self.replay.rng
        self.store = self.replay = SharedReplayView(self._actor, config, layout, self.capacity, rng)
        self._config_seed = zlib.crc32(repr(config.to_dict()).encode())
        self._first_stream = secrets.randbits(63 - _STREAM_BITS) << _STREAM_BITS
        self._has_acted = False
        self._rounds_at_start: Any = ray.get(self._actor.count.remote())

    def step(self, steps_wanted: int = 1) -> None:
        round_steps = self.config.timesteps_per_iteration
        learned, new_rounds = self.num_steps_sampled // round_steps, 1
        if learned >= self._rounds_at_start:
            with self.timers["sample"]:
                rows = self._act()
            new_rounds = max(ray.get(self._actor.hand_in.remote(rows)) - learned, 1)
        with self.timers["replay"]:
            self._take_new_rows()
        fragment = self.config.fragment_length * self.config.num_envs_per_worker
        for start in range(0, new_rounds * round_steps, fragment):
            steps = min(fragment, new_rounds * round_steps - start)
            self._take_in(SampleReport(steps, 0, 0, [], {}, 0.0))
            self.replay.steps_stored = self.num_steps_sampled
            self._learn_from_replay(steps)

    def _act(self) -> Batch:
        worker = self.workers.local
        if not self._has_acted:  # runs share a seed, but must not share their episodes' starts
            worker.start_afresh(self.num_steps_sampled, self._config_seed)
            self._has_acted = True
        steps = self.config.timesteps_per_iteration
        rows, report = worker.sample_raw(max(steps // self.config.num_envs_per_worker, 1))
        self._take_in(report._replace(steps=0))
        return rows | {"streams": rows["streams"] + self._first_stream}

    def _take_new_rows(self) -> None:
        """The filters see every run's rows, since replay will show them all."""
        policy = self.policies[DEFAULT_POLICY_ID]
        columns = ["rewards", "terminateds", "truncateds", "streams"]
        rows = self.replay.take_new_rows(
            [*columns, "obs"] if policy.observation_filter else columns
        )
        if not len(rows["rewards"]):
            return
        if policy.observation_filter:
            obs = unpacked(rows, policy.row_layout)["obs"]
            policy.observation_filter.observe(obs.reshape(row_count(rows), -1))
        if policy.reward_filter:
            policy.reward_filter.observe_returns(rows, self.config.gamma)
