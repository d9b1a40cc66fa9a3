"""Which of a train batch's items each update takes. An item is a row, or an LSTM's sequence."""

import numpy as np

from tune_rl.arrays import Integers
from tune_rl.nn.compiled.random import Rng, uniform


def epochs_of_minibatches(
    items: int, size: int, epochs: int, learners: int, rng: Rng | None
) -> Integers:
    """[updates, minibatch]. With an `rng`, each epoch has an order of its own.

    `size` is rounded down to what the `learners`, if there are any, can share evenly.
    """
    size = min(max(size, 1), items)
    if size >= learners > 0:
        size -= size % learners
    order = np.tile(np.arange(items), (epochs, 1))
    if rng is not None:
        order = np.random.default_rng(int(uniform(rng) * 2**53)).permuted(order, axis=1)
    return np.ascontiguousarray(order[:, : items // size * size]).reshape(-1, size)
