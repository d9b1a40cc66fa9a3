"""Workers, replay shards and a learner thread, all at once: Ape-X (arXiv:1803.00933).

The driver only passes references along. It earns updates for each fragment that it takes in, and
takes in no more while the learner's pipeline cannot hold what is owed: that keeps
`training_intensity` on any machine, and bounds memory.
"""

from collections import deque
from collections.abc import Mapping
from typing import Any

from tune_rl.batch import MultiBatch
from tune_rl.config.optimizers import AsyncReplayConfig
from tune_rl.optimizers.learner_thread import LearnerThread
from tune_rl.optimizers.optimizer import SavedReplay
from tune_rl.optimizers.sync_replay import SyncReplayOptimizer
from tune_rl.replay.shard import Priorities
from tune_rl.workers.actor_group import Ref, ready_among
from tune_rl.workers.resources import Placement
from tune_rl.workers.shard_set import ShardSet
from tune_rl.workers.worker_set import WorkerSet

# An actor call costs more than a small update, so one call fetches several batches that are owed.
_MAX_BATCHES_A_TASK = 4


class AsyncReplayOptimizer(SyncReplayOptimizer[AsyncReplayConfig]):
    """Learns from replay shards while workers fill them.

    With no workers it samples and learns in turn, as its base class does.
    """

    def __init__(self, workers: WorkerSet, config: AsyncReplayConfig, placement: Placement) -> None:
        super().__init__(workers, config, placement)
        self.shards = ShardSet(
            config, placement.take("shard", config.num_shard_actors), self.replay.rng
        )
        self.learner = LearnerThread(self._learn_in_thread, config.optimizer.learner_queue_size)
        self._new_priorities: deque[tuple[Any, Priorities]] = deque()
        self._steps_since_sync = [0] * config.num_workers
        self._published_updates = 0
        self._is_async = config.num_shard_actors > 0
        self.store = self.shards if self._is_async else self.replay

    def start(self) -> None:
        if self._is_async:
            self.shards.group.start()
            self.shards.shard_stats()  # waits until they have started
            self.learner.start()

    @property
    def _target_clock(self) -> int:
        return self.num_steps_trained

    def step(self, steps_wanted: int = 1) -> None:
        if not self._is_async:
            return super().step(steps_wanted)
        workers, shards = self.workers.group, self.shards.group
        runs_free = self.config.training_intensity is None
        while True:
            self.workers.keep_busy(self.config.optimizer.sample_task_depth, self._gets_weights)
            self._request_replays(runs_free)
            backlog = (
                len(shards.tasks) > len(shards.actors) * self.config.optimizer.replay_task_depth
            )
            throttled = backlog or (not runs_free and self._batches_to_request() > 0)
            with self.timers["replay" if throttled else "sample"]:
                ready = ready_among([*shards.tasks, *(() if throttled else workers.tasks)])
            samples = [ref for ref in ready if ref in workers.tasks]
            for ref in ready:
                self._queue_replayed(ref)
            if samples and self._store_sample(samples[0]):
                return None

    def _gets_weights(self, index: int) -> bool:
        if self._steps_since_sync[index] < self.config.optimizer.max_weight_sync_delay:
            return False
        self._steps_since_sync[index] = 0
        learns_from_samples = any(p.filters or p.is_adaptive for p in self.policies.values())
        if learns_from_samples or self.learner.updates != self._published_updates:
            with self.learner.paused():
                self._published_updates = self.learner.updates
                self._publish()
        return True

    def _store_sample(self, ref: Ref) -> bool:
        if not (done := self.workers.group.collect(ref)):
            return False
        (index, rows), report = done
        self.shards.add(rows, report.steps)
        self._steps_since_sync[index] += report.steps
        self._take_in(report)
        if self.config.training_intensity is not None:
            self._earn_updates(report.steps)
        return True

    def _batches_to_request(self) -> int:
        if self.shards.steps_stored < max(self.config.learning_starts, 1):
            return 0
        owed = int(self.rows_owed // self.config.train_batch_size)
        return owed - self.shards.batches_in_flight()

    def _request_replays(self, runs_free: bool) -> None:
        self.learner.raise_if_failed()
        self.shards.group.replace_hung()
        while self._new_priorities:
            outbox, priorities = self._new_priorities.popleft()
            outbox.priorities.append(priorities)
        config = self.config
        runs_free = runs_free and self.shards.steps_stored >= max(config.learning_starts, 1)
        while (wanted := 1 if runs_free else self._batches_to_request()) > 0:
            if (index := self.shards.free_shard(config.optimizer.replay_task_depth)) is None:
                return
            count = min(wanted, _MAX_BATCHES_A_TASK)
            self.shards.request(index, count, config.train_batch_size, self.beta)

    def _queue_replayed(self, ref: Ref) -> None:
        if not (done := self.shards.group.collect(ref)):
            return
        (_, (outbox, _)), replayed = done
        for batches in replayed:
            if self.learner.put(
                outbox, batches, discard=self.config.optimizer.discard_queued_samples
            ):
                self.rows_owed = max(self.rows_owed - self.config.train_batch_size, 0.0)

    def _learn_in_thread(self, outbox: Any, batches: MultiBatch) -> None:
        with self.timers["load"]:  # Ray's arrays are read-only, and pin its shared memory
            batches = {key: {n: c.copy() for n, c in rows.items()} for key, rows in batches.items()}
        if priorities := self._learn_replayed(batches):
            self._new_priorities.append((outbox, priorities))

    def begin_iteration(self) -> None:
        pass  # workers get weights by `max_weight_sync_delay` alone

    def end_iteration(self) -> None:
        """Finish the updates that are owed, so that results and checkpoints see a still learner."""
        if self._is_async:
            self._drain()
            self.learner.wait_until_idle()
            self._request_replays(runs_free=False)
            self.shards.flush()
            self._drain()
        self.workers.catch_up(with_weights=False)

    def _drain(self) -> None:
        self._request_replays(runs_free=False)
        while self.shards.group.tasks:
            with self.timers["replay"]:
                ready = ready_among(self.shards.group.tasks)
            for ref in ready:
                self._queue_replayed(ref)
            self._request_replays(runs_free=False)

    def stats(self) -> dict[str, Any]:
        return {
            **super().stats(),
            "num_weight_puts": self.workers.num_weight_puts,
            "num_shard_restarts": self.shards.group.restarts,
            "learner_queue": self.learner.stats(),
        }

    def restore(self, counters: Mapping[str, Any], replay: SavedReplay) -> None:
        self._new_priorities.clear()
        super().restore(counters, replay)

    def stop(self) -> None:
        self.learner.stop()
        self.shards.group.stop()
        super().stop()
