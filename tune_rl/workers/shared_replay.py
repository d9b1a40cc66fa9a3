"""The actor that holds a population's one replay, and keeps its members in step.

In each round every member acts, hands in its rows, and waits for the others. Closed rounds are on
disk. So a member that is new, or that restarts, goes through them without acting.
"""

import asyncio
import contextlib
import itertools
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from tune_rl.batch import Batch, concat
from tune_rl.errors import cannot_write
from tune_rl.nn.compiled.jit import Integers
from tune_rl.replay.shared import SharedRows


class Rounds:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._rows = folder, SharedRows(capacity)
        self._seats = 0  # the members that a round waits for; unknown at first
        self._handed_in: list[tuple[int, Batch]] = []
        self._waiting = 0
        self._round_closed = asyncio.Event()
        for self._open_round in itertools.count():
            try:
                self._rows.add(load_file(self._path()))
            except (FileNotFoundError, SafetensorError):  # a damaged round is played again
                break

    def _path(self) -> Path:
        return self._folder / f"round_{self._open_round:03d}.safetensors"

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

    def _close_if_full(self) -> None:
        if not 0 < self._seats <= self._waiting:
            return
        rows = concat([rows for _, rows in sorted(self._handed_in, key=lambda pair: pair[0])])
        try:
            self._folder.mkdir(exist_ok=True)
            self._path().write_bytes(save(rows))
        except OSError as error:
            raise cannot_write(self._path(), error) from None
        self._rows.add(rows)
        self._open_round += 1
        self._handed_in, self._waiting = [], 0
        self._round_closed.set()
        self._round_closed = asyncio.Event()

    async def since(self, row_id: int) -> tuple[Batch, int]:
        """The rows from that id on, and the next row's id."""
        return self._rows.since(row_id), self._rows.added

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
