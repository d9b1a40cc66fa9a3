"""Layer norm: each row is standardised, and each column then has a gain and a bias.

Matrices are [rows, width]. The backward pass works out each row's moments again, which costs
little beside a matrix product and needs no scratch space.
"""

import numpy as np

from tune_rl.arrays import Floats
from tune_rl.nn.compiled.jit import kernel

NORM_EPSILON = 1e-5
f32 = np.float32


@kernel
def _mean_and_scale(inputs: Floats, row: int) -> tuple[np.float32, np.float32]:
    """The row's mean, and 1 over its deviation."""
    width = inputs.shape[1]
    total = squares = f32(0)
    for column in range(width):
        total += inputs[row, column]
    mean = total / f32(width)
    for column in range(width):
        squares += (inputs[row, column] - mean) * (inputs[row, column] - mean)
    return mean, f32(1) / np.sqrt(squares / f32(width) + f32(NORM_EPSILON))


@kernel
def normalize(inputs: Floats, gains: Floats, out: Floats) -> None:
    """All but the bias."""
    for row in range(len(inputs)):
        mean, scale = _mean_and_scale(inputs, row)
        for column in range(inputs.shape[1]):
            out[row, column] = (inputs[row, column] - mean) * scale * gains[column]


@kernel
def back_through_norm(inputs: Floats, gains: Floats, deltas: Floats, input_deltas: Floats) -> None:
    rows, width = inputs.shape
    for row in range(rows):
        mean, scale = _mean_and_scale(inputs, row)
        total = projection = f32(0)
        for column in range(width):
            delta = deltas[row, column] * gains[column]
            total += delta
            projection += delta * (inputs[row, column] - mean)
        mean_delta, projection = total / f32(width), projection * scale * scale / f32(width)
        for column in range(width):
            delta = deltas[row, column] * gains[column] - mean_delta
            input_deltas[row, column] = scale * (delta - projection * (inputs[row, column] - mean))


@kernel
def gain_gradients(inputs: Floats, deltas: Floats, grads: Floats) -> None:
    for column in range(inputs.shape[1]):
        grads[column] = 0
    for row in range(len(inputs)):
        mean, scale = _mean_and_scale(inputs, row)
        for column in range(inputs.shape[1]):
            grads[column] += deltas[row, column] * (inputs[row, column] - mean) * scale
