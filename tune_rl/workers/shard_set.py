"""The replay shards, as the driver sees them."""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import ray

from tune_rl.batch import MultiBatch, concat_by_policy, row_count, take
from tune_rl.config.optimizers import AsyncReplayConfig
from tune_rl.nn.compiled.random import Rng, new_rng, uniform
from tune_rl.replay.shard import Priorities, ReplayShard
from tune_rl.workers.actor_group import Actor, ActorGroup, Ref
from tune_rl.workers.resources import ActorOptions

# Fragments ride along with the next replay request, unless this many are waiting.
_MAX_UNSENT_FRAGMENTS = 8

RemoteShard: Any = ray.remote(ReplayShard)


@dataclasses.dataclass
class _Outbox:
    """What waits for one incarnation of a shard. A replacement gets a new one."""

    steps: int = 0  # sampled into this shard so far
    fragments: list[Any] = dataclasses.field(default_factory=list)
    priorities: list[Priorities] = dataclasses.field(default_factory=list)


class ShardSet:
    def __init__(self, config: AsyncReplayConfig, placements: list[ActorOptions], rng: Rng) -> None:
        self._config, self._placements, self._rng = config, placements, rng
        self._alpha = config.prioritized_replay_alpha
        self.outboxes = [_Outbox() for _ in placements]
        self.group = ActorGroup("shard", len(placements), self._start_shard, config)

    def _start_shard(self, index: int) -> Actor:
        self.outboxes[index] = _Outbox()
        config, count = self._config, len(self.outboxes)
        capacity = (config.buffer_size + index) // count
        alpha = self._alpha if config.prioritized_replay else None
        rng = new_rng(int(uniform(self._rng) * 2**53))
        shard = RemoteShard.options(**self._placements[index])
        return shard.remote(capacity, alpha, config.synchronize_sampling, rng)

    @property
    def steps_stored(self) -> int:
        return sum(outbox.steps for outbox in self.outboxes)

    def add(self, rows: Ref, steps: int) -> None:
        """Send a fragment, by reference, to a random shard."""
        index = int(uniform(self._rng) * len(self.outboxes))
        outbox = self.outboxes[index]
        outbox.steps += steps
        outbox.fragments.append(rows)
        if len(outbox.fragments) >= _MAX_UNSENT_FRAGMENTS:
            self.request(index, 0, 0, 0.0)

    def free_shard(self, depth: int) -> int | None:
        """The least busy shard with room for a task. One that is still refilling is spared."""
        enough = max(outbox.steps for outbox in self.outboxes) / 2
        busy = self.group.in_flight
        free = [i for i, box in enumerate(self.outboxes) if box.steps >= enough and busy[i] < depth]
        return min(free, key=lambda index: busy[index] + uniform(self._rng), default=None)

    def request(self, index: int, batches: int, size: int, beta: float) -> None:
        """Send what waits and ask for batches. The task's note is `(outbox, batches)`."""
        outbox, actor = self.outboxes[index], self.group.actors[index]
        ref = actor.exchange.remote(outbox.priorities, batches, size, beta, *outbox.fragments)
        outbox.fragments, outbox.priorities = [], []
        self.group.track(index, ref, note=(outbox, batches))

    def batches_in_flight(self) -> int:
        return sum(task.note[1] for task in self.group.tasks.values())

    def flush(self) -> None:
        for index, outbox in enumerate(self.outboxes):
            if outbox.fragments or outbox.priorities:
                self.request(index, 0, 0, 0.0)

    def set_alpha(self, alpha: float) -> None:
        if alpha != self._alpha:
            self._alpha = alpha
            self.group.call(lambda actor: actor.set_alpha.remote(alpha))

    def shard_stats(self) -> list[dict[str, int]]:
        return self.group.call(lambda actor: actor.stats.remote())

    def nbytes(self) -> int:
        return sum(self.group.call(lambda actor: actor.nbytes.remote()))

    def extent(self) -> tuple[int, float]:
        extents = self.group.call(lambda actor: actor.extent.remote())
        return max(ages for ages, _ in extents), sum(size for _, size in extents)

    def contents(self, ages: range | None = None) -> MultiBatch:
        """The shards' rows, interleaved by age, so that a smaller buffer would keep the newest."""
        parts = self.group.call(lambda actor: actor.contents.remote(ages))
        merged = concat_by_policy(parts)
        for policy_id, batch in merged.items():
            order = [
                np.arange(-row_count(part[policy_id]), 0) for part in parts if policy_id in part
            ]
            merged[policy_id] = take(batch, np.concatenate(order).argsort(kind="stable"))
        return merged

    def refill(self, pieces: Iterable[MultiBatch], steps: int) -> None:
        """Empty the shards and deal the rows out among them, waiting for each piece to arrive."""
        self.group.forget_tasks()
        count = len(self.outboxes)
        self.group.call(lambda actor: actor.clear.remote())
        self.outboxes[:] = [_Outbox((steps + index) // count) for index in range(count)]
        dealt: Counter[str] = Counter()
        for piece in pieces:
            self._deal(piece, dealt)
            dealt.update({key: row_count(rows) for key, rows in piece.items()})

    def _deal(self, piece: MultiBatch, dealt: Counter[str]) -> None:
        def add_share(actor: Actor) -> Ref:
            index, count = self.group.actors.index(actor), len(self.outboxes)
            share = {
                key: take(rows, slice((index - dealt[key]) % count, None, count))
                for key, rows in piece.items()
            }
            return actor.add.remote({key: rows for key, rows in share.items() if row_count(rows)})

        self.group.call(add_share)
