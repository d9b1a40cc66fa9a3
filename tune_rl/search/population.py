"""Population-based training (Jaderberg et al. 2017) and PB2, over environment steps."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from ray.tune.experiment import Trial
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.utils import flatten_dict

from tune_rl._ray import trials
from tune_rl.config.dicts import MISSING, look_up
from tune_rl.config.keys import is_mutable
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.search.checks import refuse_immutable, refuse_ineffective
from tune_rl.search.domains import split_space, with_values
from tune_rl.search.mutation import mutate, select_by_bandit
from tune_rl.search.spaces import positive_steps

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
    """A scheduler under which, every `interval` steps, the worst trials copy the best and mutate.

    Mutations stay inside `space`. A key of it that the trials' config lacks is sampled from it.
    """
    return Pbt(space, interval, quantile_fraction, resample_probability, seed)


def pb2(
    space: Mapping[str, Any],
    interval: int,
    *,
    quantile_fraction: float = 0.25,
    seed: int | None = None,
) -> "Pb2":
    """Like `pbt`, but a Gaussian-process bandit picks the new values, which suits few trials.

    Only numeric ranges change. A choice is sampled at the start and then inherited from donors.
    """
    return Pb2(space, interval, quantile_fraction, 0.25, seed)


class Pbt(PopulationBasedTraining):
    """Ray's asynchronous PBT, with mutations from a space.

    Every trial saves at every interval, and a trial's standing is that of its latest checkpoint.
    So a donor always has one, and a resume needs nothing but the trials.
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
        super().__init__(
            time_attr="timesteps_total",
            perturbation_interval=positive_steps("interval", interval),
            quantile_fraction=quantile_fraction,
            resample_probability=resample_probability,
            custom_explore_fn=dict,  # Ray requires one; `_get_new_config` takes its place
            log_config=False,
        )
        self._fixed, self._ranges = _read_space(space)
        self._mutable = self._mutable_ranges()
        refuse_immutable(self._ranges)
        self._rng = np.random.default_rng(seed)
        self._config_class: Any = None
        self._last_borrowed: dict[Trial, int] = {}  # the steps of the checkpoint
        self._withheld: list[tuple[Trial, Any]] = []

    def _mutable_ranges(self) -> dict[str, Range]:
        if not self._ranges:
            raise ConfigError("space: holds no range, so PBT has nothing to mutate.")
        return self._ranges

    def set_search_properties(self, metric: str | None, mode: str | None, **spec: Any) -> bool:
        return super().set_search_properties(metric or "score", mode or "max", **spec)

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        sampled = {key: span.at(self._rng.random()) for key, span in self._ranges.items()}
        values = {
            key: value
            for key, value in (self._fixed | sampled).items()
            if look_up(trial.config, key) is MISSING
        }
        # On resume, Tune undoes the mutations of a config that holds a class or a function.
        values |= trials.read_note(trial, _MUTATED) or {}
        trial.set_config(with_values(trial.config, values))
        trials.write_note(trial, _MUTATED, self._values(trial))
        if not self._trial_state:
            self._config_class = getattr(trial.get_trainable_cls(), "config_class", None)
            if self._config_class:
                refuse_ineffective(self._config_class, trial.config, self._ranges)
        super().on_trial_add(tune_controller, trial)
        self._align(trial, self._standing(trial)[0])

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        # A custom metric may be missing at first. That is no score yet, not an error.
        result = {str(self._metric): math.nan} | result
        return super().on_trial_result(tune_controller, trial, result)

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> None:
        self._give_back_checkpoints(ending=trial)

    def _checkpoint_or_exploit(
        self,
        trial: Trial,
        tune_controller: Any,
        upper_quantile: list[Trial],
        lower_quantile: list[Trial],
    ) -> None:
        """Ray calls this with the result that ends each of a trial's intervals."""
        self._give_back_checkpoints()
        donor = self._choose_donor(trial)
        if donor is None:
            self._align(trial, self._trial_state[trial].last_train_time)
            trials.schedule_save(tune_controller, trial)
            return
        saved: Any = donor.latest_checkpoint_result
        steps, score = self._standing(donor)
        state = self._trial_state[donor]
        state.last_checkpoint, state.last_score = saved.checkpoint, score
        state.last_result = dict(saved.metrics)
        if trials.withhold(donor, saved):
            self._withheld.append((donor, saved))
        self._exploit(tune_controller, trial, donor)
        self._last_borrowed[trial] = steps
        self._align(trial, steps)
        trials.write_note(trial, _MUTATED, self._values(trial))

    def _choose_donor(self, trial: Trial) -> Trial | None:
        """One of the best trials, if `trial` is among the worst."""
        own = self._trial_state[trial].last_score
        others = [other for other in self._trial_state if other is not trial]
        others = [other for other in others if other.status != Trial.ERROR]
        scores = {other: self._standing(other)[1] for other in others if not other.is_finished()}
        ranked = sorted(filter(lambda t: math.isfinite(scores[t]), scores), key=scores.__getitem__)
        # The first few to report say little about the population.
        if own is None or not math.isfinite(own) or len(ranked) < max(1, len(scores) / 2):
            return None
        size = len(ranked) + 1
        quantile = min(math.ceil(size * self._quantile_fraction), size // 2)
        if sum(scores[other] < own for other in ranked) >= quantile:
            return None
        # A trial that has just copied another has a config that its checkpoint never ran with.
        donors = [t for t in ranked if scores[t] > own and not _is_borrowing(t)][-quantile:]
        # Otherwise a trial could go back to one lucky checkpoint for ever.
        donors = [t for t in donors if self._standing(t)[0] > self._last_borrowed.get(trial, -1)]
        return donors[self._rng.integers(len(donors))] if donors else None

    def _get_new_config(
        self, trial: Trial, trial_to_clone: Trial
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        # Values that are valid one by one may still clash, like a zero end with exponential decay.
        for _ in range(20):
            config = with_values(trial_to_clone.config, self._explore(trial_to_clone))
            with contextlib.suppress(ConfigError):
                if self._config_class:
                    self._config_class.parse(config, warn=False)
                return config, {}
        return with_values(trial_to_clone.config, {}), {}

    def _explore(self, donor: Trial) -> dict[str, Any]:
        return mutate(self._values(donor), self._mutable, self._rng, self._resample_probability)

    def _values(self, trial: Trial) -> dict[str, Any]:
        return {key: look_up(trial.config, key) for key in self._ranges}

    def _standing(self, trial: Trial) -> tuple[int, float]:
        """The steps and the score (higher is better) of the trial's latest checkpoint."""
        saved = trial.latest_checkpoint_result
        metrics = saved.metrics if saved else {}
        name = str(self._metric)
        score = (metrics if name in metrics else flatten_dict(metrics)).get(name)
        signed = math.nan if score is None else self._metric_op * score
        return metrics.get("timesteps_total", 0), signed

    def _align(self, trial: Trial, steps: int) -> None:
        """Makes the trial's next turn the next multiple of the interval, as for all others."""
        state = self._trial_state[trial]
        state.last_train_time = steps
        state.last_perturbation_time = int(steps - steps % self._perturbation_interval)

    def _give_back_checkpoints(self, ending: Trial | None = None) -> None:
        live = [t for t in self._trial_state if not t.is_finished() and t is not ending]
        needed = {t.checkpoint.path for t in live if t.checkpoint and _is_borrowing(t)}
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

    def _checkpoint_or_exploit(self, trial: Trial, *arguments: Any, **keywords: Any) -> None:
        state: Any = self._trial_state[trial]
        now = (state.last_train_time, state.last_score)
        self.observe(trial.trial_id, trial.config, self._standing(trial), now)
        trials.write_note(trial, _OBSERVED, self._observations.get(trial.trial_id))
        super()._checkpoint_or_exploit(trial, *arguments, **keywords)

    def _explore(self, donor: Trial) -> dict[str, Any]:
        observations = [row for rows in self._observations.values() for row in rows]
        if len(observations) >= 3:
            running = [self._positions(t.config) for t in self._trial_state if _is_borrowing(t)]
            with contextlib.suppress(np.linalg.LinAlgError):
                positions = select_by_bandit(observations, running, *self._standing(donor))
                pairs = zip(self._mutable.items(), positions, strict=True)
                return {key: span.at(position) for (key, span), position in pairs}
        return super()._explore(donor)

    def _positions(self, config: Mapping[str, Any]) -> list[float]:
        return [span.position(look_up(config, key)) for key, span in self._mutable.items()]


def _read_space(space: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Range]]:
    fixed, ranges = split_space(space)
    for key, value in list(fixed.items()):
        # Ray's PBT reads a plain list as a choice, and its users will write one.
        takes_a_list = key.endswith(("schedule", "epsilons", "fields"))
        if isinstance(value, list) and is_mutable(key) and not takes_a_list:
            ranges[key] = Range.parse(key, "choice", fixed.pop(key))
    if "lr" in ranges and isinstance(fixed.get("lr_schedule"), list):
        raise ConfigError("lr: is searched, but would have no effect: lr_schedule is a list.")
    return fixed, ranges


def _is_borrowing(trial: Trial) -> bool:
    """Whether the trial's latest checkpoint is still its donor's."""
    saved = trial.latest_checkpoint_result
    return saved is not None and saved.metrics.get("trial_id", trial.trial_id) != trial.trial_id
