"""`searcher: auto`, for `tune.run` and `Tuner`."""

from typing import Any

from ray.tune.experiment import Trial

from tune_rl._ray.trials import write_note
from tune_rl.algorithms.registry import algorithm_name, config_class
from tune_rl.config.dicts import nest
from tune_rl.config.keys import resolve_aliases
from tune_rl.errors import ConfigError
from tune_rl.search.auto import DEFAULT_BUDGET
from tune_rl.search.candidates import Search, auto_strategy, seed_of
from tune_rl.search.domains import split_space
from tune_rl.search.recommendation import recommend
from tune_rl.search.spaces import positive_steps
from tune_rl.search.strategy import Run
from tune_rl.search.trial_source import StrategySource, TrialSource


def auto_search(algorithm: str, steps: int, budget: float = DEFAULT_BUDGET) -> "AutoSearch":
    """A `search_alg` that spends `budget` runs of `steps` steps, and then has a `recommendation`.

    It makes and stops the trials itself. Tune's `config` gives what is fixed. If that holds ranges,
    they are searched in place of the algorithm's wide space.
    """
    if not budget >= 1:
        raise ConfigError(f"budget: must be at least 1, not {budget}.")
    return AutoSearch(algorithm_name(algorithm), positive_steps("steps", steps), budget)


class AutoSearch(StrategySource):
    def __init__(self, algorithm: str, steps: int, budget: float) -> None:
        TrialSource.__init__(self)  # the strategy has to wait for Tune's config
        self._algorithm, self._steps, self._budget = algorithm, steps, budget
        self._search: Search | None = None

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        fixed, ranges = split_space(config)
        for key in ("seed", "num_seeds", *(k for k, s in ranges.items() if s.kind == "grid")):
            if key in ranges:
                raise ConfigError(f"{key}: auto_search takes no grid, and chooses seeds itself.")
        given = resolve_aliases(nest(fixed), {}, warn=False)
        search = self._search = Search.plan(self._algorithm, given, ranges or None, self._steps)
        self._auto = auto_strategy([search], self._steps, given.get("seed") or 0, self._budget)

        def config_of(run: Run) -> dict[str, Any]:
            return search.run_config(run.candidate.values, run.steps, seed_of(given, 0, run))

        super().__init__(self._auto, config_of, metric or "score", mode or "max")
        return True

    def add_configurations(self, experiments: Any) -> None:
        super().add_configurations(experiments)
        if self._spec["num_samples"] != 1:
            raise ConfigError("num_samples: auto_search runs as many trials as its budget allows.")

    def next_trial(self) -> Trial | None:
        if trial := super().next_trial():
            own = getattr(trial.get_trainable_cls(), "config_class", object)
            if not issubclass(own, config_class(self._algorithm)):
                raise ConfigError(f"auto_search: is for {self._algorithm}, not for this trainer.")
            trial.stopping_criterion.setdefault("timesteps_total", self._steps)
            write_note(trial, "objective", [self._metric_name, "max" if self._sign > 0 else "min"])
        return trial

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        trial = self.live[trial_id]
        if not self.judge(trial, result):  # Tune sees this with the trial's next result
            trial.stopping_criterion = {"timesteps_total": result["timesteps_total"]}

    @property
    def recommendation(self) -> dict[str, Any] | None:
        """As in a sweep's summary.json, and final once Tune has returned."""
        if not (search := self._search):
            return None

        def describe(run: Run) -> dict[str, Any]:
            config = search.config_for(run.candidate.values, run.steps)
            return {"config": config, "seed": seed_of(search.config, 0, run)}

        return recommend(self._auto, describe, self._sign)
