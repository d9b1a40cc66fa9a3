"""Limits on the means of metrics, which a recommended config must keep."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from tune_rl.records.values import number

Measures = Mapping[str, Any]  # of one run, by the flat keys of its last result


class Constraint(NamedTuple):
    name: str  # as the user gave it
    key: str  # in a flat result
    min: float | None
    max: float | None

    def mean(self, runs: Sequence[Measures]) -> float:
        values = [run.get(self.key) for run in runs]
        return fmean(v if isinstance(v, int | float) else math.nan for v in values or [None])

    def excess(self, runs: Sequence[Measures]) -> float:
        """The mean's violation of the limit, relative to that limit. NaN violates it."""
        if math.isnan(mean := self.mean(runs)):
            return math.inf
        if self.max is not None and mean > self.max and not math.isclose(mean, self.max):
            return (mean - self.max) / (abs(self.max) or 1)
        if self.min is not None and mean < self.min and not math.isclose(mean, self.min):
            return (self.min - mean) / (abs(self.min) or 1)
        return 0.0

    def describe(self, runs: Sequence[Measures]) -> str:
        """As in "cost 0.04 (at most 0.1)"."""
        limits = {"at least": self.min, "at most": self.max}
        words = " and ".join(f"{word} {n:g}" for word, n in limits.items() if n is not None)
        mean = self.mean(runs)
        return f"{self.name} {'was not reported' if math.isnan(mean) else number(mean)} ({words})"


def excess(constraints: Sequence[Constraint], runs: Sequence[Measures]) -> float:
    """The total constraint violation of the runs' means. 0 if they keep all constraints."""
    return sum(constraint.excess(runs) for constraint in constraints)


def outcomes(constraints: Sequence[Constraint], runs: Sequence[Measures]) -> list[dict[str, Any]]:
    """A recommendation's `constraints`."""
    return [
        {"metric": each.name, "mean": each.mean(runs), "met": not each.excess(runs)}
        for each in constraints
    ]


def in_words(constraints: Sequence[Constraint], runs: Sequence[Measures]) -> str:
    means = ", ".join(constraint.describe(runs) for constraint in constraints)
    if excess(constraints, runs):
        return f"No config kept the constraints, and this one is the nearest: {means}."
    return f"It keeps the constraints: {means}." if constraints else ""
