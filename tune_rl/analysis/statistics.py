"""Statistics over seeds, after Agarwal et al. 2021 (arXiv:2108.13264)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 10_000


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarter (rounded down); NaN if any value is."""
    scores = np.asarray(values, dtype=float)
    return float("nan") if np.isnan(scores).any() else float(_trimmed_means(scores))


def bootstrap_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% percentile bootstrap interval for the interquartile mean."""
    return _central_95(_resampled_means(values, np.random.default_rng(0)))


def are_tied(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the 95% interval for the difference of the interquartile means holds zero."""
    rng = np.random.default_rng(0)
    low, high = _central_95(_resampled_means(first, rng) - _resampled_means(second, rng))
    return low <= 0 <= high


def probability_of_improvement(values: Sequence[float], baseline: Sequence[float]) -> float:
    """The chance that a run from `values` beats a run from `baseline`; a draw counts half."""
    return float((1 + np.sign(np.subtract.outer(values, baseline)).mean()) / 2)


def _trimmed_means(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    count = rows.shape[-1]
    cut = count // 4
    return np.asarray(np.sort(rows)[..., cut : count - cut].mean(axis=-1))


def _resampled_means(values: Sequence[float], rng: np.random.Generator) -> NDArray[np.float64]:
    scores = np.sort(np.asarray(values, dtype=float))  # so that the order given does not matter
    return _trimmed_means(rng.choice(scores, size=(RESAMPLES, len(scores))))


def _central_95(estimates: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(estimates, [2.5, 97.5])
    return float(low), float(high)
