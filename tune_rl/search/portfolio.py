"""What other tasks have taught: each algorithm's wide space, and its configs to try first.

Both are data in the algorithm's folder. benchmarks/landscapes records the runs behind a portfolio.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tune_rl.config.ranges import Range

Values = dict[str, Any]  # by dotted config key


@dataclass(frozen=True)
class Experience:
    path: Path  # of the portfolio
    base: Values  # for every run, the default config's too
    fixed: Values  # for every run but the default config's
    ranges: dict[str, Range]
    shares: frozenset[str]  # the keys whose values are shares of a run's steps

    @property
    def portfolio(self) -> list[Values]:
        """Best first."""
        configs: list[Values] = json.loads(self.path.read_bytes()) if self.path.exists() else []
        return configs

    def for_steps(self, values: Mapping[str, Any], steps: int) -> Values:
        return {k: max(round(v * steps), 1) if k in self.shares else v for k, v in values.items()}


def experience_of(config_class: type) -> Experience | None:
    """That of the nearest algorithm which `config_class` derives from and which has a space."""
    for each in config_class.__mro__:
        name, module = vars(each).get("algorithm"), sys.modules.get(each.__module__)
        path = Path(getattr(module, "__file__", None) or "").parent / f"{name}.space.yaml"
        if name and path.is_file():
            space = yaml.safe_load(path.read_bytes())
            shares = space.get("shares", {})
            ranges = {
                key: Range.parse(key, kind, values)
                for key, span in (space["ranges"] | shares).items()
                for kind, values in span.items()
            }
            portfolio = path.with_name(f"{name}.portfolio.json")
            base, fixed = space.get("base", {}), space.get("fixed", {})
            return Experience(portfolio, base, fixed, ranges, frozenset(shares))
    return None
