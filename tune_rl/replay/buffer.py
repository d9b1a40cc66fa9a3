"""One policy's replay: a ring of rows, sampled uniformly or by priority."""

from collections.abc import Callable

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import OBSERVATION_COLUMNS, Batch, row_count, take
from tune_rl.nn.compiled.random import Rng, integers
from tune_rl.packing import frame_sharer
from tune_rl.replay.sum_tree import sample_by_priority, set_priorities

PRIORITIES = "priorities"
_SAMPLED_RUNS, _RUN_ROWS = 32, 64


class ReplayBuffer:
    """Columns take their names, shapes and dtypes from the first batch."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0  # also the next row's id; a row sits at its id modulo the capacity
        self._columns: Batch = {}
        self._shared_frames: Callable[[Array], Array] | None = None

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, batch: Batch) -> None:
        """Store `batch`, except for its `priorities`, if it has them."""
        if not self._columns:
            self._columns = {
                name: np.empty((self.capacity, *column.shape[1:]), column.dtype)
                for name, column in batch.items()
                if name != PRIORITIES
            }
            if batch["obs"].dtype == object and batch["obs"].ndim == 2:
                self._shared_frames = frame_sharer(self.capacity)
        if self._shared_frames:  # a fragment begins with frames that the one before it ended with
            batch = batch | {name: self._shared_frames(batch[name]) for name in OBSERVATION_COLUMNS}
        count = row_count(batch)
        start = self.added % self.capacity
        if start + count <= self.capacity:
            for name, column in self._columns.items():
                column[start : start + count] = batch[name]
        else:
            rows = np.arange(start, start + count)[-self.capacity :] % self.capacity
            for name, column in self._columns.items():
                column[rows] = batch[name][-self.capacity :]
        self.added += count

    def sample(self, count: int, beta: float, rng: Rng) -> Batch:
        return self.rows(integers(rng, len(self), count))

    def rows(self, rows: Integers) -> Batch:
        return {name: column.take(rows, 0) for name, column in self._columns.items()}

    def contents(self, ages: range | None = None) -> Batch:
        """Rows, oldest first: all, or those of these ages. The newest row's age is 0.

        Adding them to an empty buffer restores it.
        """
        return self.rows(self._held_ids(ages) % self.capacity)

    def _held_ids(self, ages: range | None = None) -> Integers:
        ages = range(len(self)) if ages is None else ages
        return np.arange(self.added - min(ages.stop, len(self)), self.added - ages.start)

    def nbytes(self) -> int:
        """Memory that the stored rows take."""
        return _nbytes(take(self._columns, slice(len(self))))

    def row_bytes(self) -> float:
        """About what one row takes, from runs of neighbours, since those share frames."""
        starts = range(0, len(self), max(len(self) // _SAMPLED_RUNS, _RUN_ROWS))
        runs = [take(self._columns, slice(at, min(at + _RUN_ROWS, len(self)))) for at in starts]
        return max((_nbytes(run) / row_count(run) for run in runs), default=0)


def _nbytes(batch: Batch) -> int:
    packed = (column for column in batch.values() if column.dtype == object)
    sizes = {id(piece): len(piece) for column in packed for piece in column.flat}
    return sum(sizes.values()) + sum(column.nbytes for column in batch.values())


class PrioritizedReplayBuffer(ReplayBuffer):
    """Samples rows in proportion to `priority ** alpha`, and adds `ids` and `weights` columns."""

    def __init__(self, capacity: int, alpha: float) -> None:
        super().__init__(capacity)
        self.alpha = alpha
        self._priorities: Floats = np.zeros(capacity, np.float32)
        self._tree: Array = np.zeros(2 * capacity)
        self._highest = 1.0

    def add(self, batch: Batch) -> None:
        """Rows without `priorities` get the highest so far, so that each is soon replayed."""
        ids = np.arange(self.added, self.added + row_count(batch))
        super().add(batch)
        priorities = batch.get(PRIORITIES)
        if priorities is None:
            priorities = np.full(len(ids), self._highest, np.float32)
        self.update_priorities(ids, priorities)

    def sample(self, count: int, beta: float, rng: Rng) -> Batch:
        rows, ids, weights = sample_by_priority(self._tree, count, beta, self.added, rng)
        batch = self.rows(rows)
        batch["ids"], batch["weights"] = ids, weights
        return batch

    def update_priorities(self, ids: Integers, priorities: Floats) -> None:
        oldest_id = self.added - self.capacity
        # Arrays from Ray are read-only, which would compile the kernel again.
        ids, priorities = ids.copy(), priorities.astype(np.float32)
        highest = set_priorities(
            self._tree, self._priorities, ids, priorities, self.alpha, oldest_id
        )
        self._highest = max(self._highest, highest)

    def set_alpha(self, alpha: float) -> None:
        if alpha != self.alpha:
            self.alpha = alpha
            ids = self._held_ids()
            self.update_priorities(ids, self._priorities[ids % self.capacity])

    def contents(self, ages: range | None = None) -> Batch:
        priorities = self._priorities[self._held_ids(ages) % self.capacity]
        return {**super().contents(ages), PRIORITIES: priorities}
