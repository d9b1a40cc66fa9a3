"""Runs a tune_rl checkpoint as an MLflow model. A copy of this file goes into each model."""

import atexit
import contextlib
import hashlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

ARCHIVE = "tune_rl.zip"  # beside this file


class PolicyModel:
    def __init__(self, checkpoint: str) -> None:
        self._checkpoint = checkpoint
        self._policies: dict[str | None, Any] = {}

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """Greedy actions for a batch of raw observations, or for a dict of them by policy id.

        A policy with an LSTM or stacked frames takes the rows as one episode from its start.
        """
        if isinstance(model_input, Mapping):
            return {name: self._act(name, rows).tolist() for name, rows in model_input.items()}
        return self._act(None, model_input)

    def _act(self, policy_id: str | None, rows: Any) -> np.ndarray[Any, Any]:
        from tune_rl.checkpoint import load_policy

        if policy_id not in self._policies:
            self._policies[policy_id] = load_policy(self._checkpoint, policy_id=policy_id)
        policy = self._policies[policy_id]
        state, actions = policy.initial_state(), []
        for observation in _observations(rows, policy.observation_space):
            action, state, _ = policy.compute_single_action(
                observation, state=state, full_fetch=True
            )
            actions.append(action)
        return np.asarray(actions)


def _observations(rows: Any, space: Any) -> Any:
    if space.shape is None:  # a Dict or Tuple space, whose observations are not arrays
        return rows.to_dict("records") if hasattr(rows, "to_dict") else rows
    batch = np.asarray(rows, dtype=space.dtype)
    if batch.ndim == 2 and batch.shape[1] == np.prod(space.shape):  # as the rows of a DataFrame
        batch = batch.reshape(-1, *space.shape)
    if batch.ndim == 0 or batch.shape[1:] != space.shape:
        raise ValueError(
            f"Expected a batch of observations of shape {space.shape}, "
            f"but got an array of shape {batch.shape}."
        )
    return batch


def _load_pyfunc(data_path: str) -> PolicyModel:
    """The function that MLflow calls."""
    if "tune_rl" not in sys.modules:
        sys.path.insert(0, str(_unpacked(Path(__file__).with_name(ARCHIVE))))
        importlib.import_module("tune_rl")
    return PolicyModel(data_path)


def _unpacked(archive: Path) -> Path:
    """Compiled kernels are cached by the path of their source, so that stays the same."""
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()[:16]
    folder = Path(root, "tune_rl", f"model-{digest}").expanduser()
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=folder.parent)
    except OSError:  # a server may have no cache that it can write to
        draft = tempfile.mkdtemp(prefix="tune-rl-model-")
    atexit.register(shutil.rmtree, draft, ignore_errors=True)
    shutil.unpack_archive(archive, draft)
    with contextlib.suppress(OSError):  # that, or another process was first
        os.rename(draft, folder)
    return folder if folder.is_dir() else Path(draft)
