"""Names and values that both MLflow and W&B accept."""

import functools
import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

from tune_rl.records.values import Scalar, scalars

_MAX_KEY_LENGTH = 250


def flatten_result(result: Mapping[str, Any]) -> dict[str, float]:
    """A result's numbers, ready for `mlflow.log_metrics` or `wandb.log`.

    Args:
        result: What `train()` returned.

    Returns:
        Its finite numbers, under legal keys joined with `/`. The config and Tune's bookkeeping,
        such as `pid`, are left out.
    """
    return finite_numbers(scalars(result))


def finite_numbers(flat: Mapping[str, Scalar]) -> dict[str, float]:
    return {
        legal_key(key): float(value)
        for key, value in flat.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


@functools.lru_cache(maxsize=4096)
def legal_key(key: str) -> str:
    """`key` if it is legal. If not, a likeness of it with a hash that keeps such keys apart."""
    # MLflow treats a key as a relative path, and W&B reserves keys that begin with "_".
    parts = re.sub(r"[^\w./ -]", "_", key).split("/")
    legal = "/".join(part if part.strip(". ") else "_" for part in parts).lstrip("_./ ")
    if legal and legal == key and len(key) <= _MAX_KEY_LENGTH:
        return key
    suffix = digest(key)[:6]
    return f"{legal[: _MAX_KEY_LENGTH - 1 - len(suffix)] or 'key'}-{suffix}"


def digest(*parts: object) -> str:
    """A short name for `parts` that is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
