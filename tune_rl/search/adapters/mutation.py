"""How a copy of a donor's hyperparameters is changed under PBT."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tune_rl.config.ranges import Range

# A share of the range, not a factor of the value: 1.2 times a gamma of 0.99 is no discount, and
# 1.2 times zero is zero.
STEP = 0.1


def mutate(
    values: Mapping[str, Any],
    ranges: Mapping[str, Range],
    rng: np.random.Generator,
    resample_probability: float,
) -> dict[str, Any]:
    """A new value for each key of `ranges`: a fresh sample, or a neighbour of the old one."""
    return {
        key: span.at(rng.random())
        if rng.random() < resample_probability
        else _neighbour(values[key], span, int(rng.choice([-1, 1])))
        for key, span in ranges.items()
    }


def _neighbour(value: Any, span: Range, direction: int) -> Any:
    if not span.is_numeric:
        if value not in span.values or not all(type(v) in (int, float) for v in span.values):
            return value  # names have no neighbours
        ordered = sorted(span.values)
        return ordered[min(max(ordered.index(value) + direction, 0), len(ordered) - 1)]
    lowest, highest = span.extremes
    if value <= lowest or value >= highest:
        direction = 1 if value <= lowest else -1
    moved = span.at(span.position(value) + direction * STEP)
    return span.clip(value + direction * span.spacing) if moved == value else moved
