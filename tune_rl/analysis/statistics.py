"""Statistics over seeds, after Agarwal et al. 2021 (arXiv:2108.13264)."""

from collections.abc import Sequence

import numpy as np


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarter (rounded down); NaN if any value is."""
    ordered = np.sort(np.asarray(values, dtype=float))
    if np.isnan(ordered).any():
        return float("nan")
    cut = len(ordered) // 4
    return float(ordered[cut : len(ordered) - cut].mean())
