"""The actor that holds a search's one replay.

Runs hand in their steps a round at a time. The rounds are on disk too, for a restart or a resume.
"""

import contextlib
import math
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from tune_rl.arrays import Integers
from tune_rl.batch import Batch, row_count
from tune_rl.errors import cannot_write
from tune_rl.packing import from_arrays, to_arrays
from tune_rl.replay.shared import SharedRows


class Rounds:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._rows = folder, SharedRows(capacity)
        self._count = 0
        for path in sorted(folder.glob("round_*.safetensors"), key=_number_of):
            with contextlib.suppress(SafetensorError):  # a torn last round is lost
                self._rows.add(from_arrays(load_file(path)))
                self._count = _number_of(path) + 1

    def _path(self, round_number: int) -> Path:
        return self._folder / f"round_{round_number:03d}.safetensors"

    def count(self) -> int:
        return self._count

    def hand_in(self, rows: Batch) -> int:
        """Returns how many rounds there now are."""
        try:
            self._folder.mkdir(exist_ok=True)
            self._path(self._count).write_bytes(save(to_arrays(rows)))
            rounds_held = math.ceil(self._rows.capacity / row_count(rows))
            self._path(self._count - rounds_held).unlink(missing_ok=True)
        except OSError as error:
            raise cannot_write(self._path(self._count), error) from error
        self._rows.add(rows)
        self._count += 1
        return self._count

    def since(self, row_id: int, columns: list[str]) -> tuple[Batch, int]:
        """Those columns of the rows from that id on, and the next row's id."""
        return self._rows.since(row_id, columns), self._rows.added

    def transitions(self, ids: Integers, n_step: int, gamma: float) -> Batch:
        return self._rows.transitions(ids, n_step, gamma)


def _number_of(path: Path) -> int:
    return int(path.stem.removeprefix("round_"))


@contextlib.contextmanager
def running_rounds(folder: Path, capacity: int) -> Iterator[tuple[str, Any]]:
    """Starts the actor on this node, which sees `folder`. Gives its name and its handle."""
    name = f"shared-replay-{uuid.uuid4().hex}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    remote: Any = ray.remote(Rounds)
    actor = remote.options(
        name=name, num_cpus=0, scheduling_strategy=here, max_restarts=-1, max_task_retries=-1
    ).remote(folder, capacity)
    try:
        yield name, actor
    finally:
        ray.kill(actor)
