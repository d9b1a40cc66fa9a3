"""Sample into replay, then learn from replay, in turn."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tune_rl.batch import Batch, MultiBatch, Stats, row_count, take
from tune_rl.config.optimizers import ReplayConfig
from tune_rl.nn.compiled.random import new_rng
from tune_rl.optimizers.optimizer import PolicyOptimizer, SavedReplay
from tune_rl.packing import shares_frames, unpacked
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.replay.shard import Priorities, ReplayShard
from tune_rl.schedules import anneal
from tune_rl.workers.resources import Placement
from tune_rl.workers.shard_set import ShardSet
from tune_rl.workers.worker_set import WorkerSet

Config = TypeVar("Config", bound=ReplayConfig)
PIECE_BYTES = 2**24  # of replay, saved or restored at once


class LocalReplay(ReplayShard):
    """One shard in this process, with what a `ShardSet` offers."""

    steps_stored = 0  # sampled into it since it was last empty

    def shard_stats(self) -> list[dict[str, int]]:
        return [self.stats()]

    def refill(self, pieces: Iterable[MultiBatch], steps: int) -> None:
        self.clear()
        for piece in pieces:
            self.add(piece)
        self.steps_stored = steps


class SyncReplayOptimizer(PolicyOptimizer[Config]):
    """Samples a fragment and learns from replay, in turn."""

    counters = (*PolicyOptimizer.counters, "num_target_updates", "last_target_update", "rows_owed")

    def __init__(self, workers: WorkerSet, config: Config, placement: Placement) -> None:
        super().__init__(workers, config, placement)
        alpha = config.prioritized_replay_alpha if config.prioritized_replay else None
        rng = new_rng(workers.seed, 0)
        self.replay = LocalReplay(config.buffer_size, alpha, config.synchronize_sampling, rng)
        self.store: LocalReplay | ShardSet = self.replay  # whichever holds the rows
        self.num_target_updates = self.last_target_update = 0
        self.rows_owed = 0.0  # what `training_intensity` asks for and has not yet had
        self._raw_columns = {key: policy.raw_columns for key, policy in self.policies.items()}
        has_frames = any(shares_frames(policy.row_layout) for policy in self.policies.values())
        self._is_packed = config.compress_observations or has_frames

    @property
    def beta(self) -> float:
        config = self.config
        return anneal(
            config.prioritized_replay_beta,
            config.final_prioritized_replay_beta,
            self.num_steps_trained,
            config.prioritized_replay_beta_annealing_timesteps,
        )

    def step(self, steps_wanted: int = 1) -> None:
        with self.timers["sample"]:
            samples = self.workers.sample_round(steps_wanted)
        for rows, report in samples:
            self.replay.add(rows)
            self.replay.steps_stored += report.steps
            self._take_in(report)
            self._learn_from_replay(report.steps)
        self._publish()

    def _learn_from_replay(self, new_steps: int) -> None:
        self._earn_updates(new_steps)
        size = self.config.train_batch_size
        while self.rows_owed >= size:
            self.rows_owed -= size
            with self.timers["replay"]:
                batches = self.replay.replay(size, self.beta)
            if priorities := self._learn_replayed(batches):
                self.replay.update_priorities(priorities)

    def _earn_updates(self, steps: int) -> None:
        """Steps sampled while replay fills earn nothing, so no burst of updates follows."""
        config = self.config
        if self.store.steps_stored < config.learning_starts:
            self.rows_owed = 0.0
        elif config.training_intensity is None:
            self.rows_owed += config.train_batch_size
        else:
            self.rows_owed += config.training_intensity * steps

    def _learn_replayed(self, batches: MultiBatch) -> Priorities:
        config = self.config
        if self._is_packed:
            with self.timers["load"]:
                batches = self._unpacked(batches)
        for key, columns in self._raw_columns.items():
            if columns and key in batches:
                batches[key] = self.policies[key].filtered(batches[key], columns)
        if config.before_learn_on_batch:
            hooked = config.before_learn_on_batch(batches, self.policies, config.train_batch_size)
            batches = self._checked(hooked)
        stats = self._learn(batches, config.train_batch_size)
        if not config.prioritized_replay:
            return {}
        priorities = {}
        for key, batch in batches.items():
            errors = stats[key].get("td_error")
            if errors is None or "ids" not in batch or batch["ids"].shape != errors.shape:
                raise ValueError(
                    "Prioritized replay needs each row's 'td_error' from the loss, and the 'ids' "
                    "column kept in step by before_learn_on_batch."
                )
            priorities[key] = batch["ids"], self.policies[key].priorities(errors)
        return priorities

    def _learn(self, batches: MultiBatch, steps: int) -> dict[str, Stats]:
        stats = super()._learn(batches, steps)
        if self._target_clock - self.last_target_update >= self.config.target_network_update_freq:
            for policy in self.policies.values():
                policy.update_targets()
            self.last_target_update = self._target_clock
            self.num_target_updates += 1
        return stats

    @property
    def _target_clock(self) -> int:
        return self.num_steps_sampled

    def configure(self, config: Config) -> None:
        super().configure(config)
        self.store.set_alpha(config.prioritized_replay_alpha)

    def stats(self) -> dict[str, Any]:
        own = {"num_target_updates": self.num_target_updates, "prioritized_replay_beta": self.beta}
        shards = {f"replay_shard_{i}": each for i, each in enumerate(self.store.shard_stats())}
        return {**super().stats(), **own, **shards}

    def get_counters(self) -> dict[str, Any]:
        own = {"steps_stored": self.store.steps_stored, "replay_stream": int(self.replay.rng[0])}
        return {**super().get_counters(), **own, "raw_columns": self._raw_columns}

    def replay_to_save(self) -> Iterator[MultiBatch]:
        if not self.config.store_buffer_in_checkpoints:
            return
        ages, age_bytes = self.store.extent()
        size = math.ceil(PIECE_BYTES / max(age_bytes, 1))
        for start in reversed(range(0, ages, size)):
            piece = self.store.contents(range(start, start + size))
            yield {key: rows for key, rows in piece.items() if row_count(rows)}

    def restore(self, counters: Mapping[str, Any], replay: SavedReplay) -> None:
        super().restore(counters, replay)
        self.replay.rng[0] = counters["replay_stream"]
        saved_ids = [key for key in self.policies if key in replay]
        pieces = (
            {key: part}
            for key in saved_ids
            for rows in replay[key]
            for part in self._as_configured(key, rows, counters["raw_columns"].get(key, ()))
        )
        self.store.refill(pieces, counters["steps_stored"] if saved_ids else 0)

    def _as_configured(self, policy_id: str, rows: Batch, raw: Collection[str]) -> Iterator[Batch]:
        """Saved rows, raw or filtered and packed or not, as this trainer holds them."""
        policy, layout = self.policies[policy_id], self.policies[policy_id].row_layout
        saved, wanted = set(raw), set(policy.raw_columns)
        if row_count(rows) and saved == wanted and _is_packed_for(policy, rows):
            yield rows
            return
        # Unpacked, a piece may be far larger.
        size = math.ceil(PIECE_BYTES / (2 * math.prod(layout.shape) * layout.dtype.itemsize))
        for start in range(0, row_count(rows), size):
            part = unpacked(take(rows, slice(start, start + size)), layout)
            part = policy.unfiltered(policy.filtered(part, saved - wanted), wanted - saved)
            yield policy.packed(part)

    def stop(self) -> None:
        self.replay.clear()


def _is_packed_for(policy: LearningPolicy, rows: Batch) -> bool:
    """Whether the rows' observations already have the form in which that policy stores them."""
    own = policy.packed(unpacked(take(rows, slice(0, 1)), policy.row_layout))["obs"]
    return (own.dtype, own.ndim) == (rows["obs"].dtype, rows["obs"].ndim)
