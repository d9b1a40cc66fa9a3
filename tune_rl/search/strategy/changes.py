"""What `explain` varies in a config: factors, each with a few other values."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from tune_rl.records.roles import Values

# A factor with two values uses every run twice over, and only takes a degree of freedom. Each
# further value takes runs from its others.
_RUNS_FOR_FIRST_VALUE, _RUNS_FOR_FURTHER_VALUE = 2, 4


class Priority(IntEnum):
    """The order in which changes get into an experiment that cannot hold them all."""

    ASKED = 0
    FIRST = 1  # one for each of the rate, the epsilons and the schedule
    SECOND = 2  # the other direction
    THIRD = 3
    OTHER_KEY = 4
    LAST = 5


@dataclass(frozen=True, eq=False)
class Change:
    label: str  # in words, and unique within its factor
    tried: Any  # the key's new value
    apply: Callable[[Values], Values]
    priority: Priority = Priority.FIRST
    level: Any = None  # the factor's new value, if that is only a part of the key's
    log_rate: float = 0  # of the ratio by which it changes the run's mean learning rate
    steps: int | None = None  # if its runs are shorter than the others


@dataclass(frozen=True, eq=False)
class Factor:
    """A run makes at most one of its changes."""

    key: str
    kept: Any
    changes: list[Change]
    part: str | None = None  # of the key's section, if it varies only that
    level: Any = None  # that part's kept value

    @property
    def name(self) -> str:
        return f"{self.key}.{self.part}" if self.part else self.key

    def value_of(self, change: Change | None) -> Any:
        """None stands for no change."""
        if self.part:
            return change.level if change else self.level
        return change.tried if change else self.kept


@dataclass
class FactorSet:
    values: Values  # of the recommended config
    factors: list[Factor] = field(default_factory=list)  # in the order that their changes apply
    is_valid: Callable[[Values], bool] = lambda values: True

    @property
    def changes(self) -> list[Change]:
        return [change for factor in self.factors for change in factor.changes]

    def values_with(self, made: Collection[Change]) -> Values:
        values = self.values
        for change in self.changes:
            values = change.apply(values) if change in made else values
        return values

    def limited_to(self, runs: int, least: int) -> "FactorSet":
        """Keeps the changes that so many runs can estimate, and at `least` that many."""
        factor_of = {change: factor for factor in self.factors for change in factor.changes}
        chosen: list[Change] = []
        for change in sorted(self.changes, key=lambda change: change.priority):
            is_further = any(factor_of[other] is factor_of[change] for other in chosen)
            cost = _RUNS_FOR_FURTHER_VALUE if is_further else _RUNS_FOR_FIRST_VALUE
            if cost <= runs or len(chosen) < least:
                chosen.append(change)
                runs -= cost
        factors = (replace(f, changes=[c for c in f.changes if c in chosen]) for f in self.factors)
        return replace(self, factors=[factor for factor in factors if factor.changes])
