"""The actor that holds a population's one replay, and keeps its members in step.

In each round every member acts, hands in its rows, and waits for the others. The rows are on
disk too. So a member that is new, or that restarts, goes through closed rounds without acting.
"""

import asyncio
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
from tune_rl.batch import Batch, concat, row_count
from tune_rl.errors import StorageError, cannot_write
from tune_rl.packing import from_arrays, to_arrays
from tune_rl.replay.shared import SharedRows


class Rounds:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._rows = folder, SharedRows(capacity)
        self._seats = 0  # the members that a round waits for; unknown at first
        self._handed_in: list[tuple[int, Batch]] = []
        self._waiting = 0
        self._round_closed = asyncio.Event()
        self._open_round = 0
        self._failure: StorageError | None = None
        for path in sorted(folder.glob("round_*.safetensors")):
            with contextlib.suppress(SafetensorError):  # a torn last round is played again
                self._rows.add(from_arrays(load_file(path)))
                self._open_round = int(path.stem.removeprefix("round_")) + 1

    def _path(self, round_number: int) -> Path:
        return self._folder / f"round_{round_number:03d}.safetensors"

    async def set_seats(self, seats: int) -> None:
        self._seats = seats
        self._close_if_full()

    async def is_open(self, round_number: int) -> bool:
        return round_number >= self._open_round

    async def hand_in(self, round_number: int, order: int, rows: Batch) -> None:
        """Returns once the round is closed. Its rows are stored by their members' `order`."""
        self._handed_in.append((order, rows))
        if round_number < self._open_round:  # a member that died has taken its seat
            return
        self._waiting += 1
        closed = self._round_closed
        self._close_if_full()
        await closed.wait()
        if self._failure:
            raise self._failure

    def _close_if_full(self) -> None:
        if not 0 < self._seats <= self._waiting:
            return
        rows = concat([rows for _, rows in sorted(self._handed_in, key=lambda pair: pair[0])])
        try:
            self._folder.mkdir(exist_ok=True)
            self._path(self._open_round).write_bytes(save(to_arrays(rows)))
            rounds_held = math.ceil(self._rows.capacity / row_count(rows))
            self._path(self._open_round - rounds_held).unlink(missing_ok=True)
        except OSError as error:
            self._failure = cannot_write(self._path(self._open_round), error)
        self._rows.add(rows)
        self._open_round += 1
        self._handed_in, self._waiting = [], 0
        self._round_closed.set()
        self._round_closed = asyncio.Event()

    async def since(self, row_id: int, columns: list[str]) -> tuple[Batch, int]:
        """Those columns of the rows from that id on, and the next row's id."""
        return self._rows.since(row_id, columns), self._rows.added

    async def transitions(self, ids: Integers, n_step: int, gamma: float) -> Batch:
        return self._rows.transitions(ids, n_step, gamma)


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
