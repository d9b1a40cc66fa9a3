"""Settings that suit a long run, for a config that was chosen on short ones."""

import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any, NamedTuple, Self

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import covers, merge, with_values
from tune_rl.config.optimizers import SyncSGDConfig
from tune_rl.config.stretching import stretched
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.records.roles import Values
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.schedules import schedule_value
from tune_rl.search.space.algorithm_search import AlgorithmSearch, has_own_evaluation
from tune_rl.search.space.priors import MAX_SCALED_STEPS, search_prior_of

_LARGE_BATCHES_FROM = 300_000  # steps. Until then, small batches learn faster.
_MIN_BATCHES = 10  # in a run
_TIMED_ITERATIONS, _MAX_ITERATION_S = 300, 5  # in a time limit
_NEVER = 10**12  # steps
_REPLAY_SHARE = 0.5  # of a run's steps
_REPLAY_NUMBERS = 5e7  # of observations, at most, which take about 400 MB


def at_constant_rate(search: AlgorithmSearch, values: Values) -> Values:
    """With the mean of its schedule as its rate, since the run's length is not known yet."""
    kept = {key: value for key, value in values.items() if not covers("lr_schedule", key)}
    if len(kept) == len(values) or "lr" not in values:
        return kept
    schedule, peak = search.in_force(values, "lr_schedule"), search.in_force(values, "lr")
    steps = ((part + 0.5) / 20 * search.steps for part in range(20))
    return kept | {"lr": float(f"{fmean(schedule_value(schedule, peak, s) for s in steps):.3g}")}


class LongRun(NamedTuple):
    steps: int
    replay_rows: int
    keeps_schedules: bool = False  # the user's own, which only a shared replay has a length for

    @classmethod
    def of(cls, steps: int, run_spec: RunSpec) -> Self:
        spaces = (policy.observation_space for policy in run_spec.policies.values())
        numbers = sum(ObservationEncoder(space).size for space in spaces)
        rows = min(_REPLAY_SHARE * steps, MAX_SCALED_STEPS, _REPLAY_NUMBERS / numbers)
        return cls(steps, round(rows))

    def grown(
        self,
        algorithm: str,
        config: Mapping[str, Any],
        free: Collection[str],
        so_far: int | None = None,
    ) -> dict[str, Any]:
        """With a replay and batches that suit its length. Only `free` keys change."""
        prior, changes = search_prior_of(algorithm), Values()
        parsed = config_class(algorithm).parse(config, warn=False)
        if "buffer_size" in free:
            changes["buffer_size"] = max(parsed["buffer_size"], self.replay_rows)
        if isinstance(parsed, SyncSGDConfig) and "train_batch_size" in free:
            changes |= self._smaller_batches(parsed)
        large = prior.large_batches if prior else {}
        may_grow = (so_far or self.steps) > _LARGE_BATCHES_FROM and not parsed.config_schedule
        if large and may_grow and set(large) <= set(free):
            sizes = {key: max(parsed[key], size) for key, size in large.items()}
            changes["config_schedule"] = [[_LARGE_BATCHES_FROM, sizes]]
        return with_values(config, changes)

    def _smaller_batches(self, parsed: SyncSGDConfig) -> Values:
        """For a run so short that it would make few updates, and overshoot by much of its time."""
        size = parsed.train_batch_size
        while size > self.steps / _MIN_BATCHES and size % (2 * parsed.minibatch_size) == 0:
            size //= 2
        return {"train_batch_size": size} if size < parsed.train_batch_size else {}

    def config_for(
        self, search: AlgorithmSearch, values: Values, steps: int | None, is_open: bool
    ) -> dict[str, Any]:
        """The rate's schedule spans `steps`. A space of the user's own leaves nothing else open."""
        config = search.config_for(values)
        if self.keeps_schedules:
            parsed = config_class(search.algorithm).parse(config, warn=False)
            return stretched(config, parsed, self.steps / search.steps)
        if is_open:
            parsed = config_class(search.algorithm).parse(config, warn=False)
            factor = max(min(self.steps, MAX_SCALED_STEPS) / search.steps, 1)
            config = merge(stretched(config, parsed, factor), search.config)
            config = self.grown(search.algorithm, config, search.ranges, steps)
        has_schedule = steps and isinstance(config.get("lr_schedule"), dict)
        return with_values(config, {"lr_schedule.steps": steps} if has_schedule else {})


def until_next_stop(config: dict[str, Any], length: int, midway: int | None) -> dict[str, Any]:
    """Evaluates a run for `length` steps where it stops, and for half as many at `midway`."""
    if has_own_evaluation(config):
        return config
    # `final_evaluation` plays the last entry, whose step gives all runs the same starts.
    earlier = [] if midway is None else [[midway, math.ceil(length / 2)]]
    return config | {"evaluation_schedule": [*earlier, [_NEVER, length]]}


def with_timed_iterations(config: dict[str, Any], time_budget_s: float) -> dict[str, Any]:
    """A run stops only between iterations, and configs differ a hundredfold in speed."""
    if {"timesteps_per_iteration", "min_iter_time_s"} & set(config):
        return config
    seconds = min(time_budget_s / _TIMED_ITERATIONS, _MAX_ITERATION_S)
    return config | {"timesteps_per_iteration": 1, "min_iter_time_s": seconds}
