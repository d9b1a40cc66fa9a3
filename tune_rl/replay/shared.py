"""Raw one-step rows, from which each learner takes n-step returns at its own discount."""

import numpy as np

from tune_rl.arrays import Floats, Integers
from tune_rl.batch import Batch, row_count
from tune_rl.nn.compiled.jit import kernel
from tune_rl.replay.buffer import ReplayBuffer


@kernel
def linked_returns(
    rewards: Floats, gaps: np.ndarray, starts: Integers, gamma: float, n_step: int
) -> tuple[Floats, Floats, Integers]:
    """From each start: the discounted sum of up to `n_step` rewards, their count, the last row."""
    sums = np.empty(len(starts), np.float32)
    counts = np.empty(len(starts), np.float32)
    lasts = np.empty(len(starts), np.int64)
    for index in range(len(starts)):
        row = starts[index]
        total, discount, count = float(rewards[row]), 1.0, 1
        while count < n_step and gaps[row]:
            row = (row + gaps[row]) % len(rewards)
            discount *= gamma
            total += discount * rewards[row]
            count += 1
        sums[index], counts[index], lasts[index] = total, count, row
    return sums, counts, lasts


class SharedRows(ReplayBuffer):
    """Takes rows as they were sampled, with `streams` that no two learners have in common."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        # How many ids later each row's episode goes on. 0 at its end, and until it has gone on.
        self._gaps = np.zeros(capacity, np.int32)
        self._unfinished: dict[int, int] = {}  # each stream's latest row, by its id

    def add(self, batch: Batch) -> None:
        first = self.added
        super().add(batch)
        ends = (batch["terminateds"] | batch["truncateds"]).tolist()
        streams, oldest = batch["streams"].tolist(), self.added - len(self)
        for index in range(row_count(batch)):
            row_id = first + index
            self._gaps[row_id % self.capacity] = 0
            before = self._unfinished.pop(streams[index], -1)
            if before >= oldest:
                self._gaps[before % self.capacity] = row_id - before
            if not ends[index]:
                self._unfinished[streams[index]] = row_id

    def since(self, row_id: int, columns: list[str]) -> Batch:
        """The rows from that id on, as far as they are still held."""
        first = max(row_id, self.added - len(self))
        places = np.arange(first, self.added) % self.capacity
        return {name: self._columns[name].take(places, 0) for name in columns}

    def transitions(self, ids: Integers, n_step: int, gamma: float) -> Batch:
        """What `ReplayPolicy.postprocess` would have stored for those rows."""
        columns, starts = self._columns, ids % self.capacity
        sums, counts, lasts = linked_returns(columns["rewards"], self._gaps, starts, gamma, n_step)
        return {
            "obs": columns["obs"].take(starts, 0),
            "actions": columns["actions"].take(starts, 0),
            "rewards": sums,
            "new_obs": columns["new_obs"].take(lasts, 0),
            "terminateds": columns["terminateds"].take(lasts),
            "n_steps": counts,
        }

    def nbytes(self) -> int:
        return super().nbytes() + self._gaps[: len(self)].nbytes
