"""From a network's outputs to actions. Both back ends choose actions with these."""

import math

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.nn.compiled.checks import check_width
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.random import Rng, normal, uniform

# The Q-value or logit of an illegal action. Finite, so that a row with none legal gives no NaN.
ILLEGAL = -1e9
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


@kernel
def row_argmax(values: Floats, row: int) -> int:
    best = 0
    for column in range(1, values.shape[1]):
        if values[row, column] > values[row, best]:
            best = column
    return best


@kernel
def sample_categorical(logits: Floats, rng: Rng) -> Integers:
    """An action for each row of `logits` [rows, actions]."""
    rows, choices = logits.shape
    actions = np.empty(rows, np.int64)
    for row in range(rows):
        actions[row] = row_argmax(logits, row)
        highest = logits[row, actions[row]]
        total = 0.0
        for action in range(choices):
            weight = math.exp(logits[row, action] - highest)
            total += weight
            if uniform(rng) * total < weight:  # weighted reservoir sampling
                actions[row] = action
    return actions


@kernel
def sample_gaussian(means_and_log_stds: Floats, rng: Rng) -> Floats:
    """From [rows, 2 * size], actions [rows, size]."""
    rows, size = len(means_and_log_stds), means_and_log_stds.shape[1] // 2
    actions = np.empty((rows, size), np.float32)
    for row in range(rows):
        for index in range(size):
            deviation = math.exp(means_and_log_stds[row, size + index])
            actions[row, index] = means_and_log_stds[row, index] + deviation * normal(rng)
    return actions


@kernel
def correlated_normals(memory: Array, correlation: float, rng: Rng) -> None:
    """Move each standard normal in `memory` [rows, size] one step on, as an AR(1) process.

    This is Ornstein-Uhlenbeck noise with unit variance. NaN starts a new process.
    """
    fresh_share = math.sqrt(1 - correlation * correlation)
    for row in range(memory.shape[0]):
        for index in range(memory.shape[1]):
            last, fresh = memory[row, index], normal(rng)
            carried = correlation * last + fresh_share * fresh
            memory[row, index] = fresh if math.isnan(last) else carried


@kernel
def scale_and_clip(actions: Floats, centre: Array, radius: Array, low: Array, high: Array) -> Array:
    """`centre + radius * actions`, kept within the bounds and in their dtype."""
    check_width(actions, len(centre))
    scaled = np.empty(actions.shape, low.dtype)
    for row in range(actions.shape[0]):
        for index in range(actions.shape[1]):
            value = centre[index] + radius[index] * actions[row, index]
            scaled[row, index] = min(max(value, low[index]), high[index])
    return scaled


@kernel
def first_non_finite(values: Array) -> int:
    """The index of the first NaN or infinity in a flat array, or -1."""
    for index in range(len(values)):
        if not math.isfinite(values[index]):
            return index
    return -1
