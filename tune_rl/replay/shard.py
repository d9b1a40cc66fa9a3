"""A buffer for each policy. Ape-X runs several of these as actors."""

from collections import Counter

from tune_rl.arrays import Floats, Integers
from tune_rl.batch import MultiBatch
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import Rng, integers
from tune_rl.replay.buffer import PrioritizedReplayBuffer, ReplayBuffer

Priorities = dict[str, tuple[Integers, Floats]]  # row ids and their new priorities, by policy id


class ReplayShard:
    def __init__(self, capacity: int, alpha: float | None, synchronized: bool, rng: Rng):
        """`alpha` is `None` for uniform replay."""
        self.capacity = capacity
        self.alpha = alpha
        self.synchronized = synchronized
        self.rng = rng.copy()
        self.buffers: dict[str, ReplayBuffer] = {}
        self._counts: Counter[str] = Counter()

    def add(self, *fragments: MultiBatch) -> None:
        for fragment in fragments:
            for policy_id, batch in fragment.items():
                if policy_id not in self.buffers:
                    self.buffers[policy_id] = (
                        ReplayBuffer(self.capacity)
                        if self.alpha is None
                        else PrioritizedReplayBuffer(self.capacity, self.alpha)
                    )
                self.buffers[policy_id].add(batch)

    def replay(self, count: int, beta: float) -> MultiBatch:
        """`count` rows for each policy that has any."""
        self._counts["batches_replayed"] += 1
        if not (self.synchronized and self.buffers):
            return {
                policy_id: buffer.sample(count, beta, self.rng)
                for policy_id, buffer in self.buffers.items()
            }
        added = {policy_id: buffer.added for policy_id, buffer in self.buffers.items()}
        if len(set(added.values())) > 1:
            raise ConfigError(
                "synchronize_sampling: needs every trained policy to have the same number of rows "
                f"for each step, but so far they have {added}."
            )
        rows = integers(self.rng, min(*added.values(), self.capacity), count)
        return {policy_id: buffer.rows(rows) for policy_id, buffer in self.buffers.items()}

    def update_priorities(self, priorities: Priorities) -> None:
        for policy_id, (ids, values) in priorities.items():
            buffer = self.buffers[policy_id]
            assert isinstance(buffer, PrioritizedReplayBuffer)
            buffer.update_priorities(ids, values)
            self._counts["priority_updates"] += 1

    def exchange(
        self, priorities: list[Priorities], batches: int, size: int, beta: float, *rows: MultiBatch
    ) -> list[MultiBatch]:
        """Update, add and replay at once, because an actor call costs more than all three."""
        for update in priorities:
            self.update_priorities(update)
        self.add(*rows)
        return [self.replay(size, beta) for _ in range(batches)]

    def clear(self) -> None:
        self.buffers = {}

    def set_alpha(self, alpha: float) -> None:
        if self.alpha is not None:
            self.alpha = alpha
        for buffer in self.buffers.values():
            if isinstance(buffer, PrioritizedReplayBuffer):
                buffer.set_alpha(alpha)

    def contents(self, ages: range | None = None) -> MultiBatch:
        return {policy_id: buffer.contents(ages) for policy_id, buffer in self.buffers.items()}

    def extent(self) -> tuple[int, float]:
        """How many ages its rows have, and about how many bytes the rows of one age take."""
        buffers = self.buffers.values()
        return max(map(len, buffers), default=0), sum(buffer.row_bytes() for buffer in buffers)

    def nbytes(self) -> int:
        return sum(buffer.nbytes() for buffer in self.buffers.values())

    def stats(self) -> dict[str, int]:
        return {
            "rows": sum(map(len, self.buffers.values())),
            "rows_added": sum(buffer.added for buffer in self.buffers.values()),
            "batches_replayed": self._counts["batches_replayed"],
            "priority_updates": self._counts["priority_updates"],
        }
