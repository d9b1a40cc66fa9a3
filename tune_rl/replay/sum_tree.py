"""A sum tree for prioritized replay (Schaul et al. 2016, arXiv:1511.05952, appendix B.2.1).

For a capacity of n, `tree` has 2n entries: row i is leaf n + i, and node k is the sum of nodes 2k
and 2k + 1. Any n works. Both kernels take all their rows through one level before the next, so
that the cache misses of a large tree overlap.
"""

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.random import Rng, uniform
from tune_rl.nn.compiled.vectors import prefetch


@kernel
def set_priorities(
    tree: Array, priorities: Floats, ids: Integers, values: Floats, alpha: float, oldest_id: int
) -> float:
    """Give row `id % n` the weight `value ** alpha`, and return the highest value that was set.

    Ids below `oldest_id` belong to rows that have since been overwritten, and are dropped.
    """
    capacity = len(priorities)
    nodes = np.ones(len(ids), np.int64)
    highest = 0.0
    for index in range(len(ids)):
        if ids[index] >= oldest_id:
            row = ids[index] % capacity
            priorities[row] = values[index]
            tree[capacity + row] = float(values[index]) ** alpha
            nodes[index] = capacity + row
            highest = max(highest, values[index])
    below_root = True
    while below_root:
        below_root = False
        for index in range(len(ids)):
            if nodes[index] > 1:
                parent = nodes[index] // 2
                # A fresh sum, because added differences would pile up rounding errors.
                tree[parent] = tree[2 * parent] + tree[2 * parent + 1]
                nodes[index] = parent
                below_root = True
    return highest


@kernel
def sample_by_priority(
    tree: Array, count: int, beta: float, next_id: int, rng: Rng
) -> tuple[Integers, Integers, Floats]:
    """One row from each of `count` equal slices of the total weight.

    Returns the rows, their ids, and importance weights scaled so that the batch's highest is 1.
    """
    capacity = len(tree) // 2
    nodes = np.ones(count, np.int64)
    mass = np.empty(count)
    for index in range(count):
        mass[index] = (index + uniform(rng)) / count * tree[1]
    above_leaves = capacity > 1
    while above_leaves:
        above_leaves = False
        for index in range(count):
            left = 2 * nodes[index]
            if left < 2 * capacity:
                # Rounding must never lead into an empty branch.
                go_right = (mass[index] >= tree[left]) & (tree[left + 1] > 0)
                mass[index] -= tree[left] * go_right
                nodes[index] = left + go_right
                prefetch(tree, 2 * nodes[index])
                above_leaves = True

    lowest = np.inf
    for node in nodes:
        lowest = min(lowest, tree[node])
    rows = np.empty(count, np.int64)
    ids = np.empty(count, np.int64)
    weights = np.empty(count, np.float32)
    for index in range(count):
        rows[index] = nodes[index] - capacity
        ids[index] = next_id - 1 - (next_id - 1 - rows[index]) % capacity
        weights[index] = (lowest / tree[nodes[index]]) ** beta
    return rows, ids, weights
