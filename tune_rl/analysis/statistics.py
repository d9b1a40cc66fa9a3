"""Statistics over seeds, after Agarwal et al. 2021 (arXiv:2108.13264).

Functions import scipy when they run, since every trainer imports this module.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05
RESAMPLES = 10_000


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarter (rounded down); NaN if any value is."""
    scores = np.asarray(values, dtype=float)
    return float("nan") if np.isnan(scores).any() else float(_trimmed_means(scores))


def confidence_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the interquartile mean of two or more runs.

    It is Hesterberg's expanded percentile bootstrap (arXiv:1411.5279). That never leaves the range
    of the runs, which for fewer than six is too narrow, so those get Student's interval too.
    """
    from scipy import stats

    scores = np.sort(np.asarray(values, dtype=float))  # so that the order given does not matter
    count = len(scores)
    t = stats.t.isf(ALPHA / 2, count - 1)
    tail = stats.norm.sf(t * math.sqrt(count / (count - 1)))
    resampled = np.random.default_rng(0).choice(scores, size=(RESAMPLES, count))
    low, high = np.quantile(_trimmed_means(resampled), [tail, 1 - tail])
    if count < 6:
        centre, margin = interquartile_mean(values), t * scores.std(ddof=1) / math.sqrt(count)
        low, high = min(low, centre - margin), max(high, centre + margin)
    return float(low), float(high)


def are_tied(
    first: Sequence[float], second: Sequence[float], others: Sequence[Sequence[float]] = ()
) -> bool:
    """Whether two configs' runs could differ by luck alone.

    `others` are the runs of the configs that the two were picked from. Among identical configs,
    the chance that any pair at all is told apart is at most about 5%.
    """
    from scipy import stats

    configs, seeds = 2 + len(others), min(len(first), len(second))
    # Ranks assume nothing of the scores, which in RL often fall into solved and collapsed.
    ranks = stats.mannwhitneyu(first, second, method="exact" if seeds <= 20 else "asymptotic")
    if ranks.pvalue <= ALPHA / math.comb(configs, 2):
        return False
    if seeds < 2 or 0 < probability_of_improvement(first, second) < 1:
        return True
    # With few seeds no order is rare enough, so a clean sweep is judged by its margin. Runs can
    # agree by luck, so their spread counts as no less than that of all the configs.
    variances = [np.var(runs, ddof=1) for runs in (first, second, *others) if len(runs) > 1]
    error = math.sqrt(max(np.mean(variances[:2]), np.mean(variances)) / seeds)
    return bool(abs(np.mean(first) - np.mean(second)) <= _tukey_range(configs, seeds - 1) * error)


def probability_of_improvement(values: Sequence[float], baseline: Sequence[float]) -> float:
    """The chance that a run from `values` beats a run from `baseline`; a draw counts half."""
    return float((1 + np.sign(np.subtract.outer(values, baseline)).mean()) / 2)


def _trimmed_means(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    count = rows.shape[-1]
    cut = count // 4
    return np.asarray(np.sort(rows)[..., cut : count - cut].mean(axis=-1))


@functools.cache
def _tukey_range(groups: int, degrees_of_freedom: int) -> float:
    """How many standard errors the best and the worst of identical groups rarely lie apart."""
    from scipy import stats

    return float(stats.studentized_range.isf(ALPHA, groups, degrees_of_freedom))
