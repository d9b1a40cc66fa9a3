import itertools

import numpy as np
import pytest

from tune_rl.nn.compiled.products import product, product_of_columns, product_of_rows
from tune_rl.nn.compiled.vectors import LANES

# Around each edge of a tile, and on both sides of the size at which BLAS takes over.
SIZES = [1, 2, 3, 4, 5, LANES - 1, LANES, LANES + 1, 2 * LANES + 3, 127, 130]
GUARD = 64


def in_guards(rows, columns):
    """A matrix of NaN in the middle of more, which a read or write out of bounds would show."""
    flat = np.full(rows * columns + 2 * GUARD, np.nan, np.float32)
    return flat, flat[GUARD:-GUARD].reshape(rows, columns)


def guarded(matrix):
    _, inside = in_guards(*matrix.shape)
    inside[:] = matrix
    return inside


def test_a_product_by_hand():
    left, right = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])
    out = np.empty((2, 2), np.float32)
    product(left, right, out)
    assert out.tolist() == [[19, 22], [43, 50]]
    product_of_columns(left, right, out)
    assert out.tolist() == [[26, 30], [38, 44]]
    product_of_rows(left, right, out)
    assert out.tolist() == [[17, 23], [39, 53]]


@pytest.mark.parametrize("kernel", [product, product_of_columns, product_of_rows])
def test_every_shape_is_exact_and_stays_in_bounds(kernel):
    rng = np.random.default_rng(0)
    for rows, inner, columns in itertools.product(SIZES, repeat=3):
        # Small whole numbers, whose sums are exact in any order.
        left, right = rng.integers(-9, 10, (rows, inner)), rng.integers(-9, 10, (inner, columns))
        flat, out = in_guards(rows, columns)
        kernel(
            guarded(left.T if kernel is product_of_columns else left),
            guarded(right.T if kernel is product_of_rows else right),
            out,
        )
        assert np.array_equal(out, left @ right), (rows, inner, columns)
        assert np.isnan(flat[:GUARD]).all()
        assert np.isnan(flat[-GUARD:]).all()
