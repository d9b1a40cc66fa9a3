"""What `explain` asks about a config."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tune_rl.records.roles import Values


class Trunk(NamedTuple):
    """A config that trains just as another does, up to the step `fork`."""

    values: Values
    fork: int


@dataclass(frozen=True, eq=False)
class Change:
    """A move from the recommended config, along one key."""

    key: str
    label: str  # what is tried, in words
    kept: Any
    tried: Any
    values: Values  # of the config that it leads to
    trunk: Trunk | None = None
    steps: int | None = None  # if its runs are shorter than the sweep's


@dataclass
class Questions:
    values: Values  # of the recommended config
    first: list[Change] = field(default_factory=list)  # in the order of importance
    # For each further key, its changes. The first of them can be made together with other keys'.
    further: list[list[Change]] = field(default_factory=list)
    group: Change | None = None  # all of those at once, for a budget that allows no more
    is_valid: Callable[[Values], bool] = lambda values: True
