"""The Gaussian-process bandit inside Ray's PB2."""

import warnings
from typing import Any

import numpy as np


def select_by_bandit(
    observations: list[list[float]], running: list[list[float]], steps: float, score: float
) -> list[float]:
    """Positions in [0, 1] that Ray's PB2 (Parker-Holder et al. 2020) expects to gain most from.

    An observation is [steps before, score before, *positions, gain per step].
    """
    from ray.tune.schedulers.pb2 import _select_config  # imports scikit-learn

    # From 200 rows on, Ray fits one more Gaussian process for every ten.
    rows = np.array(sorted(observations)[-199:])
    bounds = dict.fromkeys(range(rows.shape[1] - 3), (0.0, 1.0))
    current: Any = np.array(running) if running else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # notes on the fit's convergence
        chosen = _select_config(
            rows[:, :-1], rows[:, -1], current, np.array([steps, score]), bounds, num_f=2
        )
    return [float(position) for position in chosen]
