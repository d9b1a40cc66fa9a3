"""Where trajectories end in a batch, and its rows as padded sequences for an LSTM."""

import numpy as np

from tune_rl.arrays import Flags, Integers
from tune_rl.batch import Batch
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import kernel


@kernel
def trajectory_ends(streams: Integers, terminateds: Flags, truncateds: Flags) -> Flags:
    """True where the next row does not follow: an episode is over, or a fragment cuts it."""
    check_lengths(len(streams), (len(terminateds), len(truncateds)))
    ends = np.empty(len(streams), np.bool_)
    for row in range(len(streams)):
        cut = row + 1 == len(streams) or streams[row + 1] != streams[row]
        ends[row] = cut or terminateds[row] or truncateds[row]
    return ends


def to_sequences(batch: Batch, max_length: int) -> Batch:
    """Columns as [sequence, step, ...], cut at `ends` and at `max_length`.

    `mask` marks the real steps, and `state_in` keeps only each sequence's first state.
    """
    rows = np.arange(len(batch["ends"]))
    starts_trajectory = np.concatenate([[True], batch["ends"][:-1]])
    step = (rows - np.maximum.accumulate(rows * starts_trajectory)) % max_length
    sequence = np.cumsum(step == 0) - 1
    shape = (sequence[-1] + 1, step.max() + 1)
    padded = {"state_in": batch["state_in"][step == 0]}
    for name, column in {**batch, "mask": np.ones(len(rows), bool)}.items():
        if name != "state_in":
            padded[name] = np.zeros((*shape, *column.shape[1:]), column.dtype)
            padded[name][sequence, step] = column
    return padded
