"""Population-based training (Jaderberg et al. 2017) and PB2, over environment steps."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining

from tune_rl._ray import trials
from tune_rl._ray.bandit import select_by_bandit
from tune_rl.algorithms.lookup import built_in_mutability
from tune_rl.config.dicts import MISSING, flatten, look_up, merge, with_values
from tune_rl.config.ranges import Range, positive_steps
from tune_rl.errors import ConfigError
from tune_rl.records.values import is_new_measurement
from tune_rl.search.adapters.domains import inherited_keys, split_space
from tune_rl.search.adapters.mutation import mutate
from tune_rl.search.space.checks import refuse_ineffective

_MUTATED = "pbt_values"
_OBSERVED = "pb2_observations"


def pbt(
    space: Mapping[str, Any],
    interval: int,
    *,
    quantile_fraction: float = 0.25,
    resample_probability: float = 0.25,
    seed: int | None = None,
) -> "Pbt":
    """Population-based training: the worst trials copy the best, and mutate within `space`.

    Args:
        space: The keys to mutate. One that the config lacks is sampled at the start.
        interval: Environment steps between a trial's checkpoints and comparisons.
        quantile_fraction: The share of the population that counts as the worst, and as the best.
        resample_probability: The chance that a key gets a new sample in place of a small step.
        seed: Of the mutations.

    Returns:
        A scheduler for Tune.

    Raises:
        ConfigError: An argument or a range is invalid.
    """
    return Pbt(space, interval, quantile_fraction, resample_probability, seed)


def pb2(
    space: Mapping[str, Any],
    interval: int,
    *,
    quantile_fraction: float = 0.25,
    seed: int | None = None,
) -> "Pb2":
    """As `pbt`, but Ray's Gaussian-process bandit picks the new values. It suits 4 to 8 trials.

    Only numeric ranges change. A choice is sampled at the start and then inherited from donors.

    Args:
        space: The keys to mutate. One that the config lacks is sampled at the start.
        interval: Environment steps between a trial's checkpoints and comparisons.
        quantile_fraction: The share of the population that counts as the worst, and as the best.
        seed: Of the mutations.

    Returns:
        A scheduler for Tune.

    Raises:
        ConfigError: An argument or a range is invalid.
    """
    return Pb2(space, interval, quantile_fraction, 0.25, seed)


class Pbt(PopulationBasedTraining):
    """Asynchronous PBT with mutations from a space. It inherits only Ray's type and checks.

    Every trial saves at the first new measurement of every interval, and a trial's standing is that
    of its latest checkpoint that was measured. So a donor always has weights that earned its
    score, and a resume needs nothing but the trials.
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        interval: int,
        quantile_fraction: float,
        resample_probability: float,
        seed: int | None,
    ) -> None:
        if not 0 < quantile_fraction <= 0.5:
            raise ConfigError(f"quantile_fraction: must be in (0, 0.5], not {quantile_fraction}.")
        if not 0 <= resample_probability <= 1:
            raise ConfigError(
                f"resample_probability: must be in [0, 1], not {resample_probability}."
            )
        super().__init__(custom_explore_fn=dict)  # Ray requires one, and it is never called
        self.interval = positive_steps("interval", interval)
        self.quantile_fraction = quantile_fraction
        self.resample_probability = resample_probability
        self._fixed, self._ranges, self._inherited = _read_space(space)
        if not _own_lists(self._fixed):  # which may turn out to be choices
            self._mutable_ranges()
        self._rng = np.random.default_rng(seed)
        self._sign = 1
        self._config_class: Any = None
        self._last_turn: dict[Trial, int] = {}  # its steps, for every trial of the population
        self._last_borrowed: dict[Trial, int] = {}  # the steps of the checkpoint
        self._measured: dict[Trial, Any] = {}  # see `_measured_save`
        self._withheld: list[tuple[Trial, Any]] = []

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        self._sign = -1 if mode == "min" else 1
        return super().set_search_properties(metric or "score", mode or "max", **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)  # refuses a searcher
        if is_first := not self._last_turn:
            self._config_class = getattr(trial.get_trainable_cls(), "config_class", None)
            self._find_own_choices(trial.config)
        spans = self._ranges | self._inherited
        sampled = {key: span.at(self._rng.random()) for key, span in spans.items()}
        values = {
            key: value
            for key, value in (self._fixed | sampled).items()
            if look_up(trial.config, key) is MISSING
        }
        # On resume, Tune undoes the mutations of a config that holds a class or a function.
        values |= trials.read_note(trial, _MUTATED) or {}
        trial.set_config(with_values(trial.config, values))
        if is_first and self._config_class:
            refuse_ineffective(self._config_class, trial.config, self._ranges)
            _refuse_immutable(self._ranges, self._config_class.is_mutable)
        trials.write_note(trial, _MUTATED, self._values(trial))
        # For the journal: callbacks cannot see the scheduler.
        trials.write_note(trial, "objective", [self.metric, "max" if self._sign > 0 else "min"])
        trials.write_note(trial, "mutates", True)
        self._last_turn[trial] = self._standing(trial)[0]

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if (steps := result.get("timesteps_total")) is None:
            raise ConfigError("PBT counts steps, so every result needs timesteps_total.")
        if not self._is_new(result):
            self._hide_checkpoint(trial)  # or a checkpoint of these weights could push that one out
            return self.CONTINUE
        if steps // self.interval <= self._last_turn[trial] // self.interval:
            return self.CONTINUE
        others_wait = self.choose_trial_to_run(tune_controller) is not None
        self._exploit_or_save(tune_controller, trial, steps, self._score(result))
        if trial.status == Trial.PAUSED:
            return self.NOOP
        return self.PAUSE if others_wait else self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._restore_checkpoints(ending=trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """The waiting trial with the fewest steps."""
        waiting = [t for t in self._last_turn if t.status in (Trial.PENDING, Trial.PAUSED)]
        return min(waiting, key=self._last_turn.__getitem__, default=None)

    def debug_string(self) -> str:
        return f"{type(self).__name__.upper()} every {self.interval:,} steps"

    def _mutable_ranges(self) -> dict[str, Range]:
        if not self._ranges:
            raise ConfigError("space: holds no range, so PBT has nothing to mutate.")
        return self._ranges

    def _find_own_choices(self, config: Mapping[str, Any]) -> None:
        """A list for a key of the user's own is a choice, if the key holds a single value."""
        config = merge(self._config_class.defaults() if self._config_class else {}, config)
        for key in _own_lists(self._fixed):
            if isinstance(look_up(config, key), int | float | str):
                self._ranges[key] = Range.parse(key, "choice", self._fixed.pop(key))
        self._mutable_ranges()

    def _exploit_or_save(self, controller: Any, trial: Trial, steps: int, score: float) -> None:
        """At the end of an interval, a trial saves or takes over from a donor."""
        self._restore_checkpoints()
        donor = self._choose_donor(trial, score)
        if donor is None:
            self._last_turn[trial] = steps
            trials.schedule_save(controller, trial)
            return
        self._hide_checkpoint(donor)
        trials.take_over(controller, trial, self._mutated_config(donor), self._measured_save(donor))
        self._last_turn[trial] = self._last_borrowed[trial] = self._standing(donor)[0]
        trials.write_note(trial, _MUTATED, self._values(trial))

    def _choose_donor(self, trial: Trial, own: float) -> Trial | None:
        """One of the best trials, if `trial` is among the worst."""
        scores = {other: self._standing(other)[1] for other in self._other_live_trials(trial)}
        scored = [other for other, score in scores.items() if math.isfinite(score)]
        ranked = sorted(scored, key=scores.__getitem__)  # the best last
        # The first few to report say little about the population.
        if not math.isfinite(own) or len(ranked) < max(1, len(scores) / 2):
            return None
        size = len(ranked) + 1
        quantile = min(math.ceil(size * self.quantile_fraction), size // 2)
        if sum(scores[other] < own for other in ranked) >= quantile:
            return None
        # A trial that has just copied another has a config that its checkpoint never ran with.
        donors = [t for t in ranked if scores[t] > own and not self._holds_donor_checkpoint(t)][
            -quantile:
        ]
        # Otherwise a trial could go back to one lucky checkpoint for ever.
        donors = [t for t in donors if self._standing(t)[0] > self._last_borrowed.get(trial, -1)]
        return donors[self._rng.integers(len(donors))] if donors else None

    def _mutated_config(self, donor: Trial) -> dict[str, Any]:
        # Values that are valid one by one may still clash, like a zero end with exponential decay.
        for _ in range(20):
            config = with_values(donor.config, self._explore(donor))
            with contextlib.suppress(ConfigError):
                if self._config_class:
                    self._config_class.parse(config, warn=False)
                return config
        return dict(donor.config)

    def _explore(self, donor: Trial) -> dict[str, Any]:
        ranges = self._mutable_ranges()
        return mutate(self._values(donor), ranges, self._rng, self.resample_probability)

    def _values(self, trial: Trial) -> dict[str, Any]:
        return {key: look_up(trial.config, key) for key in self._ranges | self._inherited}

    def _is_new(self, result: Mapping[str, Any]) -> bool:
        return is_new_measurement(result, self.metric or "score")

    def _measured_save(self, trial: Trial) -> Any:
        """The trial's latest checkpoint whose own weights earned its score, or None."""
        saved = trials.latest_save(trial)
        if saved is None or self._is_new(saved.metrics):
            self._measured[trial] = saved
        return self._measured.get(trial)

    def _holds_donor_checkpoint(self, trial: Trial) -> bool:
        """Whether the trial's latest measured checkpoint is still its donor's."""
        saved = self._measured_save(trial)
        return saved is not None and saved.metrics.get("trial_id", trial.trial_id) != trial.trial_id

    def _hide_checkpoint(self, trial: Trial) -> None:
        saved = self._measured_save(trial)
        if saved and trials.withhold(trial, saved):
            self._withheld.append((trial, saved))

    def _standing(self, trial: Trial) -> tuple[int, float]:
        """The steps and the signed score of the trial's latest measured checkpoint."""
        saved = self._measured_save(trial)
        metrics = saved.metrics if saved else {}
        flat = metrics if self.metric in metrics else flatten(metrics, "/")
        return metrics.get("timesteps_total", 0), self._score(flat)

    def _score(self, flat_result: Mapping[str, Any]) -> float:
        """Higher is better. A custom metric may be missing at first: that is no score yet."""
        value = flat_result.get(self.metric)
        return math.nan if value is None else float(self._sign * value)

    def _other_live_trials(self, trial: Trial | None) -> list[Trial]:
        return [
            other for other in self._last_turn if other is not trial and not other.is_finished()
        ]

    def _restore_checkpoints(self, ending: Trial | None = None) -> None:
        in_use = map(self._measured_save, self._other_live_trials(ending))
        needed = {saved.checkpoint.path for saved in in_use if saved}
        for donor, saved in list(self._withheld):
            if saved.checkpoint.path not in needed:
                trials.give_back(donor, saved)
                self._withheld.remove((donor, saved))


class Pb2(Pbt):
    """Chooses new values with the bandit of Ray's PB2, on each range's own scale."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._observations: dict[str, list[list[float]]] = {}

    def _mutable_ranges(self) -> dict[str, Range]:
        numeric = {key: span for key, span in self._ranges.items() if span.is_numeric}
        if not numeric:
            raise ConfigError("space: PB2 changes only numeric ranges, and there is none. Use PBT.")
        return numeric

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        super().on_trial_add(tune_controller, trial)
        if observed := trials.read_note(trial, _OBSERVED):
            self._observations[trial.trial_id] = observed

    def observe(
        self,
        trial_id: str,
        config: Mapping[str, Any],
        before: tuple[int, float],
        after: tuple[int, float],
    ) -> None:
        """Records what `config` gained between two (steps, score) points."""
        if after[0] > before[0] and math.isfinite(after[1] - before[1]):
            gain = (after[1] - before[1]) / (after[0] - before[0])
            row = [*before, *self._positions(config), gain]
            self._observations.setdefault(trial_id, []).append(row)

    def _exploit_or_save(self, controller: Any, trial: Trial, steps: int, score: float) -> None:
        self.observe(trial.trial_id, trial.config, self._standing(trial), (steps, score))
        trials.write_note(trial, _OBSERVED, self._observations.get(trial.trial_id))
        super()._exploit_or_save(controller, trial, steps, score)

    def _explore(self, donor: Trial) -> dict[str, Any]:
        observations = [row for rows in self._observations.values() for row in rows]
        if len(observations) >= 3:
            running = [
                self._positions(t.config)
                for t in self._last_turn
                if self._holds_donor_checkpoint(t)
            ]
            with contextlib.suppress(np.linalg.LinAlgError):
                positions = select_by_bandit(observations, running, *self._standing(donor))
                pairs = zip(self._mutable_ranges().items(), positions, strict=True)
                return {key: span.at(position) for (key, span), position in pairs}
        return super()._explore(donor)

    def _positions(self, config: Mapping[str, Any]) -> list[float]:
        return [span.position(look_up(config, key)) for key, span in self._mutable_ranges().items()]


def _read_space(
    space: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, Range], dict[str, Range]]:
    """The fixed values, the ranges to mutate, and those that are only sampled at the start."""
    fixed, ranges = split_space(space)
    inherited = {key: ranges.pop(key) for key in sorted(inherited_keys(space))}
    for key, value in list(fixed.items()):
        # Ray's PBT reads a plain list as a choice, and its users will write one.
        takes_a_list = key.endswith(("schedule", "epsilons", "fields"))
        if isinstance(value, list) and built_in_mutability(key) and not takes_a_list:
            ranges[key] = Range.parse(key, "choice", fixed.pop(key))
    if "lr" in ranges and isinstance(fixed.get("lr_schedule"), list):
        raise ConfigError("lr: is searched, but would have no effect: lr_schedule is a list.")
    # A key that no built-in algorithm has may be the user's own. Their config class will say.
    _refuse_immutable(ranges, lambda key: built_in_mutability(key) is not False)
    return fixed, ranges, inherited


def _own_lists(fixed: Mapping[str, Any]) -> list[str]:
    lists = [key for key, value in fixed.items() if isinstance(value, list)]
    return [key for key in lists if built_in_mutability(key) is None]


def _refuse_immutable(ranges: Mapping[str, Range], is_mutable: Callable[[str], bool]) -> None:
    for key in ranges:
        if not is_mutable(key):
            raise ConfigError(
                f"{key}: cannot change while a trial trains, so PBT cannot mutate it. "
                "Give it a fixed value."
            )
