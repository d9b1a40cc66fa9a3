"""`searcher: auto`, for `tune.run` and `Tuner`."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.tune.experiment import Trial

from tune_rl._ray.experiment import saved_trials, tuner_config
from tune_rl._ray.trials import holds_placeholder, read_note, write_note
from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import flatten, merge, nest, to_json
from tune_rl.config.keys import resolve_aliases
from tune_rl.config.ranges import positive_steps
from tune_rl.errors import ConfigError
from tune_rl.records import history, summary
from tune_rl.records.files import RECOMMENDATION_FILE, write_json
from tune_rl.records.roles import TASK_KEYS, Role
from tune_rl.records.values import scalars
from tune_rl.registry import algorithm_name
from tune_rl.sampling.hidden_state import hidden_state_steps
from tune_rl.sampling.probe import EnvFacts, probe
from tune_rl.search.adapters.domains import split_space
from tune_rl.search.adapters.strategy_source import StrategySource
from tune_rl.search.adapters.trial_source import TrialSource
from tune_rl.search.space.algorithm_search import (
    auto_run_cost,
    with_auto_evaluation,
    with_final_evaluation,
)
from tune_rl.search.space.candidates import auto_strategy
from tune_rl.search.space.fitting import fitted_search, on_one_core
from tune_rl.search.space.memory import may_search_frame_stack, with_memory
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.search.strategy.auto import DEFAULT_BUDGET
from tune_rl.search.strategy.base import Setup
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.recommendation import Advice, recommend

_SPEC_FILE = "auto_search_spec.pkl"  # Tune gives its config only to a search that starts anew


def auto_search(
    algorithm: str,
    steps: int,
    budget: float = DEFAULT_BUDGET,
    *,
    max_concurrent_trials: int | None = None,
) -> "AutoSearch":
    """The automatic search, for `tune.run` and `tune.Tuner`. It makes and stops the trials itself.

    Ranges in Tune's `config` are searched in place of the algorithm's own space.

    Args:
        algorithm: The name of the trainer that Tune is given.
        steps: The environment steps of one run.
        budget: All steps, evaluation included, in units of `steps`.
        max_concurrent_trials: For `tune.run`, which does not pass its own on. A Tuner's applies as
            it is.

    Returns:
        A `search_alg`. Once it has ended, its `recommendation` has the answer.

    Raises:
        ConfigError: The algorithm is unknown, or a number is below 1.
    """
    if not budget >= 1:
        raise ConfigError(f"budget: must be at least 1, not {budget}.")
    if max_concurrent_trials is not None and max_concurrent_trials < 1:
        raise ConfigError(
            f"max_concurrent_trials: must be at least 1, not {max_concurrent_trials}."
        )
    steps = positive_steps("steps", steps)
    return AutoSearch(algorithm_name(algorithm), steps, budget, max_concurrent_trials)


class AutoSearch(StrategySource):
    """Each trial carries its role and its results, so Tune's own snapshot holds the search."""

    _a_trial: Trial | None = None  # whose config has the objects that the search is not shown
    _begun_with: tuple[Any, ...]  # the search, hidden objects, metric, mode and the probe's steps
    may_grow = True

    def __init__(self, algorithm: str, steps: int, budget: float, at_once: int | None) -> None:
        TrialSource.__init__(self)  # the strategy has to wait for Tune's config
        self._algorithm, self._steps, self._budget = algorithm, steps, budget
        self.max_concurrent = at_once
        self._has_config = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A Tuner pickles its `search_alg`, and restores it from the trials."""
        return AutoSearch, (self._algorithm, self._steps, self._budget, self.max_concurrent)

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        fixed, ranges = split_space(config)
        for key in ("seed", "num_seeds", *(k for k, s in ranges.items() if s.kind == "grid")):
            if key in ranges:
                raise ConfigError(f"{key}: auto_search takes no grid, and chooses seeds itself.")
        says_how = any(key.startswith(("evaluation_config", "scored_wrappers")) for key in fixed)
        for key in ranges:
            if key.partition(".")[0] in TASK_KEYS and not says_how:
                raise ConfigError(
                    f"{key}: may change what a config can earn. Say in evaluation_config or "
                    "scored_wrappers which task scores them all, or use run_sweep, which finds it."
                )
        name, steps = self._algorithm, self._steps
        given = on_one_core(name, resolve_aliases(nest(fixed), {}, warn=False), [*ranges])
        # Classes and functions reach the trials, but the search is not shown them.
        hidden = {key: given.pop(key) for key in list(given) if holds_placeholder(given[key])}
        run_specs, unseen, facts = RunSpecs(), list(flatten(hidden)), EnvFacts()
        search = fitted_search(name, given, ranges or None, steps, None, unseen, run_specs)
        if not (ranges or hidden) and may_search_frame_stack(search):
            run_spec = run_specs.of(name, search.config_for({}))
            facts = probe(run_spec, memory_steps=hidden_state_steps(run_spec, steps)).facts
        if facts.has_hidden_state:
            search = with_memory(search)
        self._begun_with = search, hidden, metric or "score", mode or "max", facts.steps
        self._begin([])
        return True

    def _begin(self, restored: list[Trial]) -> None:
        self._search, self._hidden, metric, mode, test_steps = self._begun_with
        sweep, config, steps = (
            history.Sweep(metric=metric, mode=mode),
            self._search.config,
            self._steps,
        )
        for trial in restored:
            _restore(sweep, trial)
        setup = Setup(steps, 1, config.get("seed") or 0, config.get("num_seeds", 1))
        cost = auto_run_cost(steps) * setup.seeds_per_run
        budget = Budget(cost, self._budget * steps - test_steps)

        def config_of(role: Role) -> dict[str, Any]:
            own = with_auto_evaluation(self._search.config_for(role.values), steps)
            scored = with_final_evaluation(merge(own, self._hidden), self._algorithm, steps)
            return scored | {"seed": role.seed}

        super().__init__(auto_strategy(sweep, setup, budget, [self._search], setup.seed), config_of)
        # A trial that was under way goes on in Tune's hands, and can no longer be pruned.
        for trial in restored:
            if read_note(trial, "pruned_because") and trial.trial_id in sweep.live:
                self._stopping[trial.trial_id] = "pruned"
        self._has_config = True

    def add_configurations(self, experiments: Any) -> None:
        super().add_configurations(experiments)
        if self._spec["num_samples"] != 1:
            raise ConfigError("num_samples: auto_search runs as many trials as its budget allows.")
        self._limit_as_tuner_says()

    def _limit_as_tuner_says(self) -> None:
        storage = self._spec["storage"]
        tuner = tuner_config(storage.storage_filesystem, storage.experiment_fs_path)
        if tuner and isinstance(tuner.search_alg, AutoSearch) and tuner.max_concurrent_trials:
            self.max_concurrent = min(self.max_concurrent or math.inf, tuner.max_concurrent_trials)

    def _has_room(self) -> bool:
        # Those that Tune has restored are not in `live`, and those in the queue have not begun.
        running = len(self.strategy.sweep.live) - len(self._starts)
        return running < self.max_concurrent if self.max_concurrent else super()._has_room()

    def next_trial(self) -> Trial | None:
        if trial := super().next_trial():
            own = getattr(trial.get_trainable_cls(), "config_class", object)
            if not issubclass(own, config_class(self._algorithm)):
                raise ConfigError(f"auto_search: is for {self._algorithm}, not for this trainer.")
            trial.stopping_criterion.setdefault("timesteps_total", self._steps)
            write_note(trial, "objective", [self.strategy.sweep.metric, self.strategy.sweep.mode])
            self._a_trial = trial
        return trial

    def is_finished(self) -> bool:
        return self.timed_out or (self.completed and not self.strategy.sweep.live)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        goes_on = self.goes_on(trial_id, result)
        if trial := self.live.get(trial_id):
            write_note(trial, "results", _noted(self.strategy.sweep.trials[trial_id]))
            if not goes_on:  # Tune sees this with the trial's next result
                trial.stopping_criterion = {"timesteps_total": result["timesteps_total"]}
                trial.invalidate_json_state()

    def has_checkpoint(self, dirpath: str) -> bool:
        return Path(dirpath, _SPEC_FILE).exists()

    def save_to_dir(self, dirpath: str, **info: Any) -> None:
        if not self.has_checkpoint(dirpath):
            draft = Path(dirpath, f"{_SPEC_FILE}.tmp")
            draft.write_bytes(cloudpickle.dumps((self._spec, *self._begun_with)))
            os.replace(draft, Path(dirpath, _SPEC_FILE))
        if self.is_finished() and (advice := self._advice()):
            saved = {"recommendation": advice.recommendation.to_dict(), "ranking": advice.ranking}
            write_json(Path(dirpath, RECOMMENDATION_FILE), saved | {"look": 1})

    def restore_from_dir(self, dirpath: str) -> None:
        spec, *planned = cloudpickle.loads(Path(dirpath, _SPEC_FILE).read_bytes())
        self._begun_with = tuple(planned)
        self._begin(list(saved_trials(Path(dirpath))))
        self._spec = spec
        self._limit_as_tuner_says()

    def _users_config(self, role: Role) -> dict[str, Any]:
        objects = {key: self._a_trial.config[key] for key in self._hidden if self._a_trial}
        return merge(self._search.config_for(role.values), objects)

    def _advice(self) -> Advice | None:
        return recommend(self.strategy.sweep, self._users_config) if self._has_config else None

    @property
    def recommendation(self) -> dict[str, Any] | None:
        """As in a sweep's summary.json, and final once Tune has returned."""
        if not (advice := self._advice()):
            return None
        found = advice.recommendation.to_dict()
        return summary.recommendation(
            dataclasses.replace(self.strategy.sweep, recommendation=found)
        )


def _noted(run: history.Trial) -> dict[str, Any]:
    results = [
        result.metrics
        | {"timesteps_total": result.timesteps}
        | ({} if result.is_evaluated else {"score_timesteps": -1})
        for result in run.results
    ]
    return {"metrics": to_json(results), "cost": run.steps_spent}


def _restore(sweep: history.Sweep, trial: Trial) -> None:
    run = history.Trial(trial.trial_id, Role.from_dict(read_note(trial, "role")))
    sweep.start(run)
    noted = read_note(trial, "results") or {}
    for metrics in noted.get("metrics", ()):
        sweep.record(run, metrics)
    if (steps := trial.last_result.get("timesteps_total", 0)) > run.timesteps:
        last = scalars(trial.last_result)
        cost = max(trial.last_result.get("env_steps_this_iter", 0), steps - run.timesteps)
        sweep.record(run, last | {"env_steps_this_iter": cost})
    run.steps_spent = max(run.steps_spent, noted.get("cost", 0))  # with those of restarts
    if trial.status == Trial.ERROR:
        sweep.end(run, "failed")
    elif trial.status == Trial.TERMINATED:
        sweep.end(run, "pruned" if read_note(trial, "pruned_because") else "finished")
