"""Where a sweep's values lie in the ranges that it searched."""

from collections.abc import Iterator, Mapping
from typing import Any

from tune_rl.config.ranges import Range
from tune_rl.records.values import number
from tune_rl.stats import ALPHA

_EDGE = 0.1  # of a range, on its own scale
_LOG_RATIO = 10


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tried_range(values: list[Any]) -> Range:
    """The range that these values seem to come from."""
    distinct = list({repr(value): value for value in values}.values())
    if len(distinct) < 2 or not all(map(is_number, distinct)):
        return Range("choice", tuple(distinct))
    low, high = min(distinct), max(distinct)
    if all(isinstance(value, int) for value in distinct):
        return Range("randint", (low, high + 1))
    # Evenly spread values near 0 have a large ratio too, but their median lies in the middle.
    skewed = sorted(distinct)[(len(distinct) - 1) // 2] < 0.4 * high
    is_wide = low > 0 and high >= _LOG_RATIO * low
    return Range("loguniform" if is_wide and skewed else "uniform", (low, high))


def edge_warnings(
    values: Mapping[str, Any],
    ranges: Mapping[str, Range],
    tried: Mapping[str, list[tuple[float, int]]],
) -> Iterator[str]:
    """`tried` has each key's (value, place) pairs.

    A winner lies at some edge by luck alone more often than not, so advice also needs a trend that
    stands out among all the keys.
    """
    tested_keys = [key for key, pairs in tried.items() if pairs]
    level = ALPHA / max(len(tested_keys), 1)
    for key, value in values.items():
        span = ranges[key]
        ordered = span.is_numeric or (len(span.values) > 2 and all(map(is_number, span.values)))
        if not ordered or not is_number(value):
            continue
        low, high = min(span.extremes), max(span.extremes)
        position = span.position(value) if span.is_numeric else 0.5
        for side, end, is_near in [
            ("lower", low, value <= low or position < _EDGE),
            ("upper", high, value >= high or position > 1 - _EDGE),
        ]:
            # A fraction, a discount or a count cannot go past these.
            if is_near and end not in (0, 1) and _trend_p_value(tried[key], side) <= level:
                yield (
                    f"The best {key}, {number(value)}, is at the {side} edge of its range "
                    f"({number(low)} to {number(high)}). Try a range that goes further."
                )


def _trend_p_value(pairs: list[tuple[float, int]], side: str) -> float:
    """The p-value of the ranks' trend towards that side of the range."""
    from scipy import stats  # slow to import, and seldom needed

    if len(pairs) < 3:
        return 1.0
    alternative = "greater" if side == "lower" else "less"
    return float(stats.kendalltau(*zip(*pairs, strict=True), alternative=alternative).pvalue)
