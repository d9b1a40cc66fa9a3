"""The replay shards, as the driver sees them."""

import dataclasses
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
class _Mail:
    """What waits for one incarnation of a shard. A replacement gets a new one."""

    steps: int = 0  # sampled into this shard so far
    fragments: list[Any] = dataclasses.field(default_factory=list)
    priorities: list[Priorities] = dataclasses.field(default_factory=list)


class ShardSet:
    def __init__(self, config: AsyncReplayConfig, placements: list[ActorOptions], rng: Rng) -> None:
        self._config, self._placements, self._rng = config, placements, rng
        self._alpha = config.prioritized_replay_alpha
        self.mail = [_Mail() for _ in placements]
        self.group = ActorGroup("shard", len(placements), self._start_shard, config)

    def _start_shard(self, index: int) -> Actor:
        self.mail[index] = _Mail()
        config, count = self._config, len(self.mail)
        capacity = (config.buffer_size + index) // count
        alpha = self._alpha if config.prioritized_replay else None
        rng = new_rng(int(uniform(self._rng) * 2**53))
        shard = RemoteShard.options(**self._placements[index])
        return shard.remote(capacity, alpha, config.synchronize_sampling, rng)

    @property
    def steps_stored(self) -> int:
        return sum(mail.steps for mail in self.mail)

    def add(self, rows: Ref, steps: int) -> None:
        """Send a fragment, by reference, to a random shard."""
        index = int(uniform(self._rng) * len(self.mail))
        mail = self.mail[index]
        mail.steps += steps
        mail.fragments.append(rows)
        if len(mail.fragments) >= _MAX_UNSENT_FRAGMENTS:
            self.request(index, 0, 0, 0.0)

    def free_shard(self, depth: int) -> int | None:
        """The least busy shard with room for a task. One that is still refilling is spared."""
        enough = max(mail.steps for mail in self.mail) / 2
        busy = self.group.in_flight
        free = [i for i, mail in enumerate(self.mail) if mail.steps >= enough and busy[i] < depth]
        return min(free, key=lambda index: busy[index] + uniform(self._rng), default=None)

    def request(self, index: int, batches: int, size: int, beta: float) -> None:
        """Deliver a shard's mail and ask for batches. The task's note is `(mail, batches)`."""
        mail, actor = self.mail[index], self.group.actors[index]
        ref = actor.exchange.remote(mail.priorities, batches, size, beta, *mail.fragments)
        mail.fragments, mail.priorities = [], []
        self.group.track(index, ref, note=(mail, batches))

    def batches_in_flight(self) -> int:
        return sum(task.note[1] for task in self.group.tasks.values())

    def deliver_mail(self) -> None:
        for index, mail in enumerate(self.mail):
            if mail.fragments or mail.priorities:
                self.request(index, 0, 0, 0.0)

    def set_alpha(self, alpha: float) -> None:
        if alpha != self._alpha:
            self._alpha = alpha
            self.group.call(lambda actor: actor.set_alpha.remote(alpha))

    def stats(self) -> list[dict[str, int]]:
        return self.group.call(lambda actor: actor.stats.remote())

    def nbytes(self) -> int:
        return sum(self.group.call(lambda actor: actor.nbytes.remote()))

    def contents(self) -> MultiBatch:
        """All rows, interleaved by age, so that a smaller buffer would keep the newest."""
        parts = self.group.call(lambda actor: actor.contents.remote())
        merged = concat_by_policy(parts)
        for policy_id, batch in merged.items():
            ages = [
                np.arange(-row_count(part[policy_id]), 0) for part in parts if policy_id in part
            ]
            merged[policy_id] = take(batch, np.concatenate(ages).argsort(kind="stable"))
        return merged

    def refill(self, contents: MultiBatch, steps: int) -> None:
        """Empty the shards and deal `contents` out among them."""
        self.group.forget_tasks()
        count = len(self.mail)
        for index, actor in enumerate(self.group.actors):
            actor.clear.remote()
            dealt = {key: take(rows, slice(index, None, count)) for key, rows in contents.items()}
            dealt = {key: rows for key, rows in dealt.items() if row_count(rows)}
            self.mail[index] = _Mail((steps + index) // count, [dealt])
        self.deliver_mail()
