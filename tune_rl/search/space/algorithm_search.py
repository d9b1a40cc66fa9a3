"""One algorithm's part of a sweep: what is fixed, what is searched, and what to try first."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tune_rl.algorithms.lookup import config_class, policy_class, training_function
from tune_rl.config.dicts import look_up, with_values
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.records.roles import Values
from tune_rl.search.space.checks import with_schedule_steps
from tune_rl.search.strategy.auto import AutoSettings
from tune_rl.search.strategy.moves import MoveLevels
from tune_rl.search.strategy.pruner import steps_before_learning

# Under `auto`: when a run is evaluated and for how long, both as shares of its steps.
EVALUATIONS = (*((rung, 0.02) for rung in AutoSettings.rungs), (0.75, 0.01), (1.0, 0.1))
_ITERATIONS = 40
_MAX_ITERATION_STEPS = 10_000


@dataclass(frozen=True)
class AlgorithmSearch:
    """It is saved whole, so the spaces and portfolios of later releases do not change it."""

    algorithm: str
    steps: int
    config: dict[str, Any]  # of the default, which every candidate's values go on top of
    ranges: dict[str, Range]
    portfolio: list[Values] = field(default_factory=list)
    moves: dict[str, MoveLevels] = field(default_factory=dict)
    start: Values = field(default_factory=dict)  # of a run that begins from the sweep's start

    def to_dict(self) -> dict[str, Any]:
        space = {key: span.to_dict() for key, span in self.ranges.items()}
        parts = ("config", "portfolio", "moves", "start")
        return {"space": space} | {part: getattr(self, part) for part in parts}

    @classmethod
    def from_dict(cls, algorithm: str, steps: int, saved: Mapping[str, Any]) -> Self:
        parts = {key: value for key, value in saved.items() if key != "space"}
        return cls(algorithm, steps, ranges=Range.from_dicts(saved["space"]), **parts)

    def config_for(self, values: Values) -> dict[str, Any]:
        """The config with these values, without the keys that the search adds for itself."""
        config = with_values(self.config, values)
        if training_function(self.algorithm):  # a schedule of its own may have any form
            return config
        return with_schedule_steps(config, {}, self.steps)[0]

    def in_force(self, values: Values, key: str) -> Any:
        """The key's effective value under `values`, defaults included; `MISSING` if it has none."""
        config = self.config_for(values)
        parsed = config_class(self.algorithm).parse(config, warn=False).to_dict()
        return look_up(parsed or config, key)

    def grace(self, values: Values) -> float:
        """The grace period: steps before which a run is not pruned."""
        config = config_class(self.algorithm).parse(self.config_for(values), warn=False)
        return steps_before_learning(config.to_dict())

    def count_ineffective_keys(self, values: Values) -> float:
        """How many keys have no effect under `values`; infinite if they make no valid config."""
        try:
            config = config_class(self.algorithm).parse(self.config_for(values), warn=False)
        except ConfigError:
            return math.inf
        return len(config.warnings()) if self._fits_start(values) else math.inf

    def _fits_start(self, values: Values) -> bool:
        if not (self.start and "start_from" in self.config_for(values)):
            return True
        keys = policy_class(self.algorithm).architecture_keys
        return all(self.in_force(values, key) == self.in_force(self.start, key) for key in keys)

    def repaired(self, values: Values) -> Values:
        """`values` without one key, if that key conflicts with the fixed config."""
        if not self.count_ineffective_keys(values):
            return values
        fewer = ({k: v for k, v in values.items() if k != key} for key in values)
        best = min([values, *fewer], key=self.count_ineffective_keys)
        return best if math.isfinite(self.count_ineffective_keys(best)) else {}


def with_auto_evaluation(config: dict[str, Any], steps: int) -> dict[str, Any]:
    """The config with short iterations, for pruning, and a few scheduled evaluations."""
    iteration = min(math.ceil(steps / _ITERATIONS), _MAX_ITERATION_STEPS)
    return {"timesteps_per_iteration": iteration} | with_evaluation(config, steps, EVALUATIONS)


def auto_run_cost(steps: int) -> float:
    """The steps of one run, with its evaluation and a last iteration that overshoots."""
    return steps * (1 + sum(share for _, share in EVALUATIONS) + 1 / _ITERATIONS)


def has_own_evaluation(config: Mapping[str, Any]) -> bool:
    return bool({"evaluation_interval", "evaluation_duration", "evaluation_schedule"} & set(config))


def with_evaluation(
    config: dict[str, Any], steps: int, shares: Sequence[tuple[float, float]]
) -> dict[str, Any]:
    """Adds an evaluation schedule of (when, how long) shares of `steps`, unless there is one."""
    if has_own_evaluation(config):
        return config
    spells = {math.ceil(at * steps): math.ceil(share * steps) for at, share in shares}
    return {"evaluation_schedule": [list(spell) for spell in spells.items()], **config}


def with_final_evaluation(
    config: dict[str, Any], algorithm: str, steps: int, **limits: Any
) -> dict[str, Any]:
    """Evaluates a run's last policy, where its own evaluations may miss that.

    It ends at `steps`, or at one of the other `limits` on its result that are not None.
    """
    limits = {key: limit for key, limit in limits.items() if limit is not None}
    if schedule := config.get("evaluation_schedule"):
        may_miss = bool(limits) or all(step != steps for step, _ in schedule)
    else:
        default = config_class(algorithm).model_fields["evaluation_interval"].default
        may_miss = config.get("evaluation_interval", default) not in (None, 1)
    return (
        config | {"final_evaluation": {"timesteps_total": steps, **limits}} if may_miss else config
    )
