"""The config that `explain` starts from, and how a value in it is replaced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tune_rl.config.dicts import covers
from tune_rl.config.fields import ScheduleShape
from tune_rl.records.roles import Values
from tune_rl.search.space.algorithm_search import AlgorithmSearch

_LATE = 0.2  # the last part of a run, over which a late decay falls
_NOT_HYPERPARAMETERS = ("env", "env_config", "seed", "num_seeds", "algorithm")


@dataclass(frozen=True)
class BaseConfig:
    search: AlgorithmSearch
    values: Values

    @classmethod
    def of(cls, search: AlgorithmSearch, values: Values, config: Mapping[str, Any]) -> Self:
        """`config` is what the sweep recommends. After PBT, it is more than the `values` say."""
        kept, plain = cls(search, values), search.config_for(values)
        keys = [key for key in {**plain, **config} if key not in _NOT_HYPERPARAMETERS]
        differing = {key: config.get(key) for key in keys if config.get(key) != plain.get(key)}
        return cls(search, kept._without(differing) | differing)

    def in_force(self, key: str) -> Any:
        return self.search.in_force(self.values, key)

    def changing(self, change: Callable[["BaseConfig"], Values]) -> Callable[[Values], Values]:
        """A function that applies `change` on top of other changes."""
        return lambda values: change(BaseConfig(self.search, values))

    def is_mutated(self, key: str) -> bool:
        """Whether `config_schedule` changes the key in the middle of the run."""
        entries = self.search.config_for(self.values).get("config_schedule", [])
        return any(covers(key, other) for _, changes in entries for other in changes)

    def with_values(self, changes: Values) -> Values:
        """The changes hold for the whole run."""
        values = self._without(changes) | changes
        if any(map(self.is_mutated, changes)):
            values["config_schedule"] = [
                [step, {k: v for k, v in entry.items() if not any(covers(c, k) for c in changes)}]
                for step, entry in self.in_force("config_schedule")
            ]
        return values

    def _without(self, keys: Mapping[str, Any]) -> Values:
        return {k: v for k, v in self.values.items() if not any(covers(key, k) for key in keys)}


def is_flat(schedule: Any) -> bool:
    if isinstance(schedule, list):
        return len({value for _, value in schedule}) == 1
    if not schedule:
        return True
    never_falls = schedule["shape"] == "constant" or schedule["final_scale"] == 1
    return bool(never_falls and not schedule["warmup_fraction"])


def late_decay(steps: int) -> dict[str, Any]:
    """A schedule that holds the peak for most of the run (Hägele et al. 2024, arXiv:2405.18392)."""
    return ScheduleShape(steps=steps, final_scale=0.01, decay_fraction=_LATE).to_dict()
