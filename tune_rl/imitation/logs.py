"""Reads a `.npz` file of logged steps. Nothing in it is unpickled."""

import math
import zipfile
from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.arrays import Array
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.imitation.steps import Step
from tune_rl.nn.observations import ACTION_MASK, Space
from tune_rl.policies.policy import Policy

COLUMNS = ("obs", "actions", "rewards", "terminateds", "truncateds")
MAX_BYTES, MAX_ROWS = 2**30, 2_000_000


def read_logs(path: str, policy: Policy) -> list[Step]:
    """Raises `ConfigError` if the file does not hold steps of that policy's environment."""
    try:
        return _steps(_columns(path), policy)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise ConfigError(f"start_from: cannot use {path}: {cause}.") from None


def _columns(path: str) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it holds more than the limit of {MAX_BYTES >> 20:,} MB")
    with np.load(path, allow_pickle=False) as file:
        for name in COLUMNS:
            if name not in file:
                raise ValueError(
                    f"it has no {name!r}, only {list(file)}.{did_you_mean(name, file)}"
                )
        columns = {
            name: np.atleast_1d(file[name]) for name in (*COLUMNS, ACTION_MASK) if name in file
        }
    count = len(columns["obs"])
    if not 2 <= count <= MAX_ROWS:
        raise ValueError(f"obs must have from 2 to {MAX_ROWS:,} rows, not {count:,}")
    for name, column in columns.items():
        if len(column) != count:
            raise ValueError(f"{name} has {len(column):,} rows, and obs {count:,}")
        if column.dtype.kind not in "biuf":
            raise ValueError(f"{name} must hold numbers, not {column.dtype}")
        if not (is_finite := np.isfinite(column).reshape(count, -1).all(1)).all():
            raise ValueError(f"row {is_finite.argmin()} of {name} is not finite")
    return columns


def _steps(columns: dict[str, Array], policy: Policy) -> list[Step]:
    encoder, count = policy.encoder, len(columns["obs"])
    obs = _values_of(encoder.space, columns, "obs")
    if encoder.mask_size:
        columns.setdefault(ACTION_MASK, np.ones((count, encoder.mask_size)))
        masks = _shaped(columns, ACTION_MASK, (encoder.mask_size,))
        obs = list(map(encoder.with_mask, obs, masks))
    elif ACTION_MASK in columns:
        raise ValueError(f"it has an {ACTION_MASK}, but the environment gives none")
    actions = _values_of(policy.action_space, columns, "actions")
    rewards = _shaped(columns, "rewards", ()).tolist()
    terminateds, truncateds = (_shaped(columns, name, ()) != 0 for name in COLUMNS[3:])
    # What follows a time limit or the last row is not logged. So the row before it ends instead.
    truncateds[-1] = True
    is_cut = truncateds & ~terminateds
    ends = np.append(is_cut[1:], False) & ~terminateds
    steps = [
        Step(
            obs[row],
            actions[row],
            actions[row],
            rewards[row],
            obs[row if terminateds[row] else row + 1],
            terminateds[row],
            ends[row],
        )
        for row in np.flatnonzero(~is_cut)
    ]
    if not steps:
        raise ValueError("every row is truncated, so none has a next observation")
    return steps


def _values_of(space: Space, columns: dict[str, Array], name: str) -> list[Any]:
    """A row of a Dict or Tuple is as Gymnasium flattens it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        rows = _shaped(columns, name, (spaces.flatdim(space),))
        return [spaces.unflatten(space, row) for row in rows]
    return list(_shaped(columns, name, space.shape or ()))


def _shaped(columns: dict[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    """Axes of size 1 may be missing or extra. Others may not, since they could be transposed."""
    own = columns[name].shape[1:]
    is_flat = own == (math.prod(shape),)
    if not is_flat and [size for size in own if size != 1] != [size for size in shape if size != 1]:
        raise ValueError(f"a row of {name} has shape {own}, but the environment's is {shape}")
    return columns[name].reshape(-1, *shape)
