"""From the scores of seeds to statements. Each holds whatever the scores' distribution.

Every function takes scores of which higher is better. Some import scipy when they run, since every
trainer imports this module.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tune_rl.arrays import Array

ALPHA = 0.05
_FIRST_LEVEL = 1 / 28  # the chance that six runs all beat two others of the same config
_RESAMPLES = 4000
_MAX_EXACT_RUNS = 100  # runs, above which a rank sum is as good as normal


class Interval(NamedTuple):
    low: float
    high: float
    confidence: float


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and highest quarter (rounded down); NaN if any value is.

    Trainers with several seeds call it for each key of each result, and SciPy's is far slower.
    """
    scores, cut = np.sort(np.asarray(values, dtype=float)), len(values) // 4
    return math.nan if np.isnan(scores).any() else float(scores[cut : len(scores) - cut].mean())


def median_interval(scores: Sequence[float]) -> Interval | None:
    """Two of the scores, and the exact chance that the median of all seeds lies between them.

    It is the narrowest such pair at 95%, or with fewer than six scores, the lowest and highest.
    None for fewer than two. If scores can tie, the chance is at least that.
    """
    ordered, count = sorted(scores), len(scores)
    if count < 2:
        return None

    # The median lies below the interval if no more than `dropped` scores fall below the median.
    dropped, ways = 0, 1
    while 2 * (ways + math.comb(count, dropped + 1)) / 2**count <= ALPHA:
        dropped += 1
        ways += math.comb(count, dropped)
    return Interval(ordered[dropped], ordered[-1 - dropped], 1 - 2 * ways / 2**count)


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's t interval for the mean. None for fewer than two values.

    Unlike the rest here, it is only nearly right where they are far from normal.
    """
    if len(values) < 2:
        return None
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return student_interval(float(np.mean(values)), error, len(values))


def student_interval(mean: float, error: float, count: int) -> Interval | None:
    """As `mean_interval`, from the mean's standard error."""
    if count < 2:
        return None
    reach = error * student_quantile(count - 1)
    return Interval(mean - reach, mean + reach, 1 - ALPHA)


def student_quantile(degrees_of_freedom: float, alpha: float = ALPHA) -> float:
    """How many standard errors a two-sided interval reaches from its mean."""
    from scipy import special

    return float(special.stdtrit(degrees_of_freedom, 1 - alpha / 2))


def mean_over_tasks(tasks: Sequence[Array]) -> Array:
    """Each task's scores lie along its last axis."""
    return np.asarray(np.mean([scores.mean(axis=-1) for scores in tasks], axis=0))


def iqm_over_tasks(tasks: Sequence[Array]) -> Array:
    """The interquartile mean of all tasks' scores, pooled."""
    from scipy import stats

    return np.asarray(stats.trim_mean(np.concatenate(tasks, axis=-1), 0.25, axis=-1))


def stratified_interval(
    tasks: Sequence[Array], statistic: Callable[[Sequence[Array]], Array]
) -> Interval:
    """A percentile bootstrap that draws each task's seeds apart (Agarwal et al. 2021).

    With few seeds those percentiles lie too close, so they are moved apart as Student's interval
    is from the normal one (Hesterberg 2015). Each task needs two seeds.
    """
    from scipy import special

    rng, fewest = np.random.default_rng(0), min(map(len, tasks))
    draws = statistic([rng.choice(scores, (_RESAMPLES, len(scores))) for scores in tasks])
    student = student_quantile(sum(len(scores) - 1 for scores in tasks))
    widening = math.sqrt(fewest / (fewest - 1)) * student / special.ndtri(1 - ALPHA / 2)
    centre = float(statistic(tasks))
    low, high = centre + widening * (np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2]) - centre)
    return Interval(float(low), float(high), 1 - ALPHA)


def probability_of_improvement(first: Sequence[Array], second: Sequence[Array]) -> float:
    """The chance that a run of `first` beats one of `second` on a task. A tie counts half."""
    signs = [np.sign(a[:, None] - b).mean() for a, b in zip(first, second, strict=True)]
    return float(1 + np.mean(signs)) / 2


def stratified_rank_test(first: Sequence[Array], second: Sequence[Array]) -> float:
    """As `rank_test`, with an array for each task (van Elteren 1960)."""
    from scipy import special

    if len(first) == 1:
        return rank_test(first[0].tolist(), second[0].tolist())
    lead = probability_of_improvement(first, second) - 0.5
    sizes = [(len(a), len(b)) for a, b in zip(first, second, strict=True)]
    variance = sum((m + n + 1) / (12 * m * n) for m, n in sizes) / len(sizes) ** 2
    return float(special.ndtr(-lead / math.sqrt(variance)))


def alpha_for_look(look: int) -> float:
    """Alpha spending: the level of the `look`th sequential test. The levels add up to `ALPHA`."""
    return _FIRST_LEVEL if look <= 1 else (ALPHA - _FIRST_LEVEL) / (look * (look - 1))


def rank_test(first: Sequence[float], second: Sequence[float]) -> float:
    """The one-sided p-value of a rank-sum test that `first` is above `second`.

    This is the one-sided Wilcoxon rank-sum test, exact with ties too.
    """
    from scipy import stats

    if len(first) + len(second) > _MAX_EXACT_RUNS:
        chance = stats.mannwhitneyu(first, second, alternative="greater").pvalue
        return float(np.nan_to_num(chance, nan=1.0))
    ranks = (2 * stats.rankdata([*first, *second])).astype(int)  # doubled, since ties share one
    ways = np.zeros((len(first) + 1, ranks.sum() + 1))  # to choose that many with that sum
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return float(ways[-1, ranks[: len(first)].sum() :].sum() / ways[-1].sum())


def is_better(first: Sequence[float], second: Sequence[float], level: float) -> bool:
    """Whether the rank test puts `first` above `second` at that level.

    Its mean must be higher too, since ranks alone would overlook how deep a collapse is.
    """
    if not (len(first) and len(second)) or np.mean(first) <= np.mean(second):
        return False
    return rank_test(first, second) <= level * (1 + 1e-9)


def can_tell_apart(first: int, second: int, level: float) -> bool:
    """Whether any outcome of so many runs would pass the rank test."""
    return 1 / math.comb(first + second, first) <= level * (1 + 1e-9)


def leads(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether the mean of `first` is clearly higher. A choice, not a significance test."""
    if min(len(first), len(second)) < 2:
        return False
    error = math.sqrt(np.var(first, ddof=1) / len(first) + np.var(second, ddof=1) / len(second))
    return bool(np.mean(first) - np.mean(second) > 1.5 * error)


def collapses(scores: Sequence[float]) -> list[float]:
    """Low outliers: the scores below a large gap, best first.

    A gulf is over a quarter of the score above it, and over three times the spread of all above
    it. If those are a minority, which can agree by chance, it is over twenty times.
    """
    ordered = sorted(scores, reverse=True)
    for kept in range(2, len(ordered)):
        gulf, spread = ordered[kept - 1] - ordered[kept], ordered[0] - ordered[kept - 1]
        factor = 3 if 2 * kept >= len(ordered) else 20
        if gulf > max(factor * spread, abs(ordered[kept - 1]) / 4):
            return ordered[kept:]
    return []


def score_unit(ordered: Sequence[float]) -> float:
    """The spread of a task's sorted scores, used to normalise them. Never 0.

    It is how far the median lies behind the best, which neither failures nor the task's scale sway.
    """
    if not len(ordered):
        return 1.0
    median = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    return float(ordered[-1] - median or ordered[-1] - ordered[0] or abs(ordered[0]) or 1)
