"""The three matrix products of a dense layer. Each writes its result into `out`.

BLAS first copies both matrices into a layout of its own, which for a small layer takes about as
long as the arithmetic. These read them where they are, and leave only large layers to BLAS.
"""

import numpy as np
import scipy.linalg.cython_blas  # noqa: F401  # loaded now, so that thread limits reach it

from tune_rl.arrays import Floats
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.vectors import LANES, add_scaled, load, store, zeros

_LARGE = 128 * 128  # weights


@kernel
def product(left: Floats, right: Floats, out: Floats) -> None:
    """`left @ right`."""
    if right.shape[1] < LANES:
        _row_by_row(left, _transposed(right), out)
    elif right.size < _LARGE or 1 < len(left) <= 32:  # few rows never repay the copy
        _tile_by_tile(left, right, out)
    else:
        np.dot(left, right, out)


@kernel
def product_of_columns(left: Floats, right: Floats, out: Floats) -> None:
    """`left.T @ right`."""
    if out.size >= _LARGE or max(out.shape) < LANES:
        np.dot(left.T, right, out)
    elif out.shape[1] >= LANES:
        _tile_by_tile(left.T, right, out)
    else:
        flipped = np.empty((out.shape[1], out.shape[0]), np.float32)
        _tile_by_tile(right.T, left, flipped)
        _transpose(flipped, out)


@kernel
def product_of_rows(left: Floats, right: Floats, out: Floats) -> None:
    """`left @ right.T`."""
    if right.size >= _LARGE:
        np.dot(left, right.T, out)
    elif len(right) >= LANES:
        _tile_by_tile(left, _transposed(right), out)
    else:
        _row_by_row(left, right, out)


@kernel
def _tile_by_tile(left: Floats, right: Floats, out: Floats) -> None:
    """`left @ right`, for at least `LANES` columns, four rows of `LANES` sums at a time.

    A tile that would cross an edge is pulled back inside, and so computes some entries again.
    """
    last_row, columns = len(out) - 1, out.shape[1]
    for start in range(0, columns, LANES):
        column = min(start, columns - LANES)
        for a in range(0, len(out), 4):
            b, c, d = min(a + 1, last_row), min(a + 2, last_row), min(a + 3, last_row)
            sum_a = sum_b = sum_c = sum_d = zeros()
            for inner in range(len(right)):
                vector = load(right, inner, column)
                sum_a = add_scaled(sum_a, left[a, inner], vector)
                sum_b = add_scaled(sum_b, left[b, inner], vector)
                sum_c = add_scaled(sum_c, left[c, inner], vector)
                sum_d = add_scaled(sum_d, left[d, inner], vector)
            store(out, a, column, sum_a)
            store(out, b, column, sum_b)
            store(out, c, column, sum_c)
            store(out, d, column, sum_d)


@kernel
def _row_by_row(left: Floats, right: Floats, out: Floats) -> None:
    """`left @ right.T`, for a result too narrow for tiles."""
    for row in range(len(left)):
        for column in range(len(right)):
            total = np.float32(0)
            for inner in range(left.shape[1]):
                total += left[row, inner] * right[column, inner]
            out[row, column] = total


@kernel
def _transpose(matrix: Floats, out: Floats) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = matrix[column, row]


@kernel
def _transposed(matrix: Floats) -> Floats:
    out = np.empty((matrix.shape[1], matrix.shape[0]), np.float32)
    _transpose(matrix, out)
    return out
