"""Each algorithm's search prior, learned on other tasks: its space, moves and portfolio.

All are data in the algorithm's folder. benchmarks/landscapes records the runs behind a portfolio.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tune_rl.algorithms.lookup import built_in_base
from tune_rl.config.ranges import Range
from tune_rl.records.roles import Values
from tune_rl.registry import family_folder

MAX_SCALED_STEPS = 1_000_000  # replay and exploration grow with a run's length only up to here


@dataclass(frozen=True)
class SearchPrior:
    path: Path  # of the portfolio
    base: Values  # for every run, the default config's too
    ranges: dict[str, Range]
    shares: frozenset[str]  # the keys whose values are shares of a run's steps
    moves: dict[str, dict[str, list[Any]]]  # in the order of trying; see `strategy.moves`
    auto_place: int | None  # among the algorithms that `algorithm: auto` tries
    large_batches: dict[str, int]  # the least sizes, later in a long run

    @property
    def portfolio(self) -> list[Values]:
        """Best first."""
        configs: list[Values] = json.loads(self.path.read_bytes()) if self.path.exists() else []
        return configs

    def for_steps(self, values: Mapping[str, Any], steps: int) -> Values:
        steps = min(steps, MAX_SCALED_STEPS)
        return {k: max(round(v * steps), 1) if k in self.shares else v for k, v in values.items()}

    def ranges_for(self, steps: int | None) -> dict[str, Range]:
        """The ranges for runs of `steps`. With none, those that do not depend on it."""
        if steps is None:
            return {
                key: span
                for key, span in self.ranges.items()
                if key not in self.shares and "schedule." not in key
            }
        ranges = dict(self.ranges)
        for key in self.shares:
            low, high = (self.for_steps({key: end}, steps)[key] for end in ranges[key].values)
            ranges[key] = Range("lograndint", (low, high + 1))
        return ranges


def search_prior_of(algorithm: str, on_grids: bool = False) -> SearchPrior | None:
    """The prior of the built-in algorithm that this is or derives from. Few have one for grids."""
    if not (base := built_in_base(algorithm)):
        return None
    name = f"{base}.grids" if on_grids else base
    path = family_folder(base) / f"{name}.space.yaml"
    if not path.exists():
        return None
    space = yaml.safe_load(path.read_bytes())
    shares = space.get("shares", {})
    return SearchPrior(
        path.with_name(f"{name}.portfolio.json"),
        space.get("base", {}),
        Range.from_dicts(space["ranges"] | shares),
        frozenset(shares),
        space.get("moves", {}),
        space.get("auto_place"),
        space.get("large_batches", {}),
    )
