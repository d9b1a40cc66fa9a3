"""Batches: columns of numpy arrays with a row for each step of an agent.

Sampling gives `obs`, `actions`, `rewards`, `new_obs`, `terminateds`, `truncateds` and `streams`
(equal for rows that follow one another), with each stream's rows together and in order. A
policy's `postprocess` adds what its loss needs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tune_rl.arrays import Array
from tune_rl.config.sections import DEFAULT_POLICY_ID as DEFAULT_POLICY_ID

LEARNER_INFO = "learner"
LEARNER_STATS_KEY = "learner_stats"

Batch = dict[str, Array]
MultiBatch = dict[str, Batch]  # by policy id
Stats = dict[str, Any]  # of learning: numbers, and under `td_error` one for each row

OBSERVATION_COLUMNS = ("obs", "new_obs")


def row_count(batch: Batch) -> int:
    return len(batch["obs"])


def take(batch: Batch, rows: Array | slice) -> Batch:
    if isinstance(rows, slice) or rows.dtype == bool:
        return {name: column[rows] for name, column in batch.items()}
    return {name: column.take(rows, 0) for name, column in batch.items()}  # faster than indexing


def concat(batches: Sequence[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def concat_by_policy(parts: Sequence[MultiBatch]) -> MultiBatch:
    policy_ids = dict.fromkeys(policy_id for part in parts for policy_id in part)
    return {
        policy_id: concat([part[policy_id] for part in parts if policy_id in part])
        for policy_id in policy_ids
    }


def by_policy(batch: Mapping[str, Any]) -> MultiBatch:
    """A caller's batch, which for one agent may leave out the policy id."""
    keyed = all(isinstance(value, Mapping) for value in batch.values())
    return dict(batch) if keyed else {DEFAULT_POLICY_ID: dict(batch)}


def standardized(column: Array) -> Array:
    result: Array = (column - column.mean()) / max(float(column.std()), 1e-4)
    return result.astype(np.float32, copy=False)
