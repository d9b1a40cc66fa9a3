"""Observations as bytes, which take less room in replay and between processes.

A packed column holds objects. As [rows], each is one observation under LZ4. As [rows, pieces],
they are the frames of a stack and then the rest of its row, and equal frames are one object.
"""

import functools
from collections.abc import Callable

import lz4.block
import numpy as np

from tune_rl.arrays import Array
from tune_rl.batch import OBSERVATION_COLUMNS, Batch
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.observations import RowLayout

_SMALLEST_SHARED_FRAME = 64  # bytes. A smaller one takes about the room of the references to it.
_RECENT_FRAMES = 2**15


def shares_frames(layout: RowLayout) -> bool:
    if not isinstance(layout, FrameStack) or layout.count == 1:
        return False
    return layout.frame.size * layout.dtype.itemsize >= _SMALLEST_SHARED_FRAME


def frame_sharer(capacity: int) -> Callable[[Array], Array]:
    """A function that makes equal frames one object, among those that it has lately been given."""
    remembered = functools.lru_cache(min(capacity, _RECENT_FRAMES))(lambda frame: frame)
    for_each: Callable[[Array], Array] = np.frompyfunc(remembered, 1, 1)
    return for_each


def compressed(batch: Batch) -> Batch:
    packed = dict(batch)
    for name in batch.keys() & OBSERVATION_COLUMNS:
        packed[name] = np.array([lz4.block.compress(row.tobytes()) for row in batch[name]], object)
    return packed


def in_frames(batch: Batch, stack: FrameStack) -> Batch:
    packed, known = dict(batch), dict[bytes, bytes]()
    for name in batch.keys() & OBSERVATION_COLUMNS:
        rows = batch[name].reshape(len(batch[name]), -1)
        frames, rests = rows.take(stack.frame_columns, 1), rows[:, stack.frame_columns.size :]
        packed[name] = np.empty((len(rows), stack.count + 1), object)
        for row in range(len(rows)):
            pieces = [each.tobytes() for each in (*frames[row], rests[row])]
            packed[name][row] = [known.setdefault(piece, piece) for piece in pieces]
    return packed


def unpacked(batch: Batch, layout: RowLayout) -> Batch:
    """Columns that are not packed stay as they are."""
    result = dict(batch)
    for name in batch.keys() & OBSERVATION_COLUMNS:
        column = batch[name]
        if column.dtype != object:
            continue
        pieces = map(lz4.block.decompress, column) if column.ndim == 1 else column.flat
        rows = np.frombuffer(bytearray().join(pieces), layout.dtype).reshape(len(column), -1)
        if column.ndim == 2 and isinstance(layout, FrameStack) and not layout.frame.is_box:
            rows[:, layout.frame_columns.ravel()] = rows[:, : layout.frame_columns.size].copy()
        result[name] = rows.reshape(-1, *layout.shape)
    return result


def to_arrays(batch: Batch) -> Batch:
    """For a file. A packed column becomes its objects end to end, and their lengths.

    Frames are written once, under `obs`, and each column has the numbers of its own.
    """
    arrays, numbers = {}, dict[bytes, int]()
    for name, column in batch.items():
        if column.dtype != object:
            arrays[name] = np.require(column, requirements="C")
        elif column.ndim == 1:
            arrays |= _end_to_end(name, list(column))
        else:
            own = [numbers.setdefault(frame, len(numbers)) for frame in column.flat]
            arrays[f"{name}.frames"] = np.array(own, np.int64).reshape(column.shape)
    return arrays | _end_to_end("obs", list(numbers)) if numbers else arrays


def _end_to_end(name: str, pieces: list[bytes]) -> Batch:
    lengths = np.array([len(piece) for piece in pieces], np.int64)
    return {name: np.frombuffer(b"".join(pieces), np.uint8), f"{name}.lengths": lengths}


def from_arrays(arrays: Batch) -> Batch:
    batch = dict(arrays)
    for name in OBSERVATION_COLUMNS:
        if f"{name}.lengths" in batch:
            pieces = np.split(batch[name], np.cumsum(batch.pop(f"{name}.lengths"))[:-1])
            batch[name] = np.array([piece.tobytes() for piece in pieces], object)
    if "obs.frames" in batch:
        frames = batch["obs"]
        batch |= {name: frames[batch.pop(f"{name}.frames")] for name in OBSERVATION_COLUMNS}
    return batch
