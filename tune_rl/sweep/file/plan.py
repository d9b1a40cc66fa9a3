"""A sweep's plan: its complete settings, and all that follows from them."""

import contextlib
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ray.tune import PlacementGroupFactory
from ray.tune.execution.placement_groups import resource_dict_to_pg_factory
from ray.tune.schedulers import TrialScheduler

from tune_rl.algorithms.registry import config_class, get_trainer, training_function
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import STORED, stored_for
from tune_rl.config.dicts import merge
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.search.auto import DEFAULT
from tune_rl.search.candidates import Search, auto_strategy, seed_of
from tune_rl.search.checks import typical_values
from tune_rl.search.domains import with_values
from tune_rl.search.halving import steps_before_learning
from tune_rl.search.population import pb2, pbt
from tune_rl.search.rungs import Rungs
from tune_rl.search.samplers import OptunaSearch, RandomSearch
from tune_rl.search.stopping import StopWhen, stop_when
from tune_rl.search.strategy import Budget, Candidate, Run, Strategy
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.file.shipping import import_users_code
from tune_rl.training.any_algorithm import trainable_for
from tune_rl.training.function import function_trainable


@dataclass(frozen=True)
class Plan:
    settings: SweepSettings
    searches: dict[str, Search] = field(default_factory=dict)  # by algorithm, under `auto`

    def to_dict(self) -> dict[str, Any]:
        searches = {name: search.to_dict() for name, search in self.searches.items()}
        saved = {"settings": self.settings.to_dict(), "searches": searches}
        return saved | {"data": stored_for(saved)}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        STORED.update(saved.get("data", {}))
        searches, settings = saved.get("searches", {}), saved["settings"]
        if "data" not in saved:  # older than `adapt_env`, which would change what a score means
            settings = settings | {"config": settings["config"] | {"adapt_env": False}}
        return cls(
            SweepSettings.parse(settings),
            {name: Search.from_dict(name, search) for name, search in searches.items()},
        )

    def updated(self, **changes: Any) -> Self:
        return type(self)(self.settings.updated(**changes), self.searches)

    def ranges(self, algorithm: str) -> dict[str, Range]:
        return self.searches[algorithm].ranges if self.searches else self.settings.ranges

    @property
    def is_function(self) -> bool:
        """Whether the algorithm is a user's function, whose checkpoints are not in our format."""
        return bool(training_function(self.settings.algorithms[0]))

    @property
    def trainable(self) -> type:
        if function := training_function(self.settings.algorithms[0]):
            return function_trainable(function)
        return trainable_for({name: get_trainer(name) for name in self.settings.algorithms})

    def function_bundles(self) -> list[dict[str, float]]:
        """What a run of the user's function reserves."""
        trainable: Any = self.trainable
        request = trainable.default_resource_request(self.typical_config)
        if not isinstance(request, PlacementGroupFactory):
            request = resource_dict_to_pg_factory(request)
        return list(request.bundles)

    def config(self, run: Run) -> dict[str, Any]:
        """What the trial is given. Trials share a seed, so that they differ by their values."""
        settings, (_, algorithm, values) = self.settings, run.candidate
        search = self.searches.get(algorithm)
        given = {"env": settings.env, "seed": settings.seed, **settings.config}
        if self.is_function:
            config = with_values(given, settings.function_defaults | values)
            seed = seed_of(config, settings.seed, run)
            return self.on_task(config, run.task) | {"seed": seed, "timesteps": run.steps}
        if not search:
            return with_values(given, values)
        config = search.run_config(values, run.steps, seed_of(search.config, settings.seed, run))
        named = {"algorithm": algorithm} if len(self.searches) > 1 else {}
        return self.on_task(config, run.task) | named

    def on_task(self, config: dict[str, Any], index: int) -> dict[str, Any]:
        if not self.settings.tasks:
            return config
        task = self.settings.tasks[index]
        return merge(config, {"env": task.env or self.settings.env, "env_config": task.env_config})

    def parse(self, config: Mapping[str, Any]) -> AlgorithmConfig:
        """A trial's config, checked and with its defaults."""
        config = dict(config)
        algorithm = config.pop("algorithm", self.settings.algorithms[0])
        return config_class(algorithm).parse(config, warn=False)

    def run_of(self, values: Mapping[str, Any], task: int = 0, algorithm: str = "") -> Run:
        candidate = Candidate(DEFAULT, algorithm or self.settings.algorithms[0], dict(values))
        return Run(candidate, self.settings.timesteps, task)

    @property
    def typical_config(self) -> dict[str, Any]:
        values = {} if self.searches else typical_values(self.settings.ranges)
        return self.config(self.run_of(values))

    def kindest_config(self, algorithm: str) -> AlgorithmConfig:
        """A typical trial's, with the searched values least likely to waste it."""
        ranges = self.ranges(algorithm)
        values = {} if self.searches else typical_values(ranges)
        for key in {"learning_starts", "train_batch_size", "sgd_minibatch_size"} & set(ranges):
            values[key] = min(ranges[key].extremes)
        if "MeanStdFilter" in getattr(ranges.get("observation_filter"), "values", ()):
            values["observation_filter"] = "MeanStdFilter"
        with contextlib.suppress(ConfigError):  # the values may clash
            return self.parse(self.config(self.run_of(values, algorithm=algorithm)))
        return self.parse(self.typical_config)

    def strategy(self, deadline: float = math.inf, already_started: int = 0) -> Strategy:
        settings, steps = self.settings, self.settings.timesteps
        if self.searches:
            limits = (settings.budget, settings.trials, deadline)
            searches, tasks = list(self.searches.values()), len(settings.tasks) or 1
            points = settings.points[self.is_function :]  # a function's first is its default
            return auto_strategy(searches, steps, settings.seed, *limits, tasks, points)
        budget = Budget(steps, (settings.budget or math.inf) * steps)
        sampling = (settings.algorithms[0], settings.ranges, settings.total_trials, settings.seed)

        def grace(values: Mapping[str, Any]) -> float:
            return steps_before_learning(self.parse(self.config(self.run_of(values))).to_dict())

        arguments = (steps, budget, *sampling, settings.points, self.rungs(), grace)
        if settings.searcher == "optuna":
            return OptunaSearch(*arguments, already_started=already_started)
        return RandomSearch(*arguments)

    def rungs(self) -> Rungs | None:
        asha = self.settings.scheduler
        if asha.type != "asha":
            return None
        factor = 3 if asha.reduction_factor is None else asha.reduction_factor
        return Rungs.geometric(self.settings.timesteps, asha.grace_timesteps, factor)

    def population(self) -> TrialScheduler | None:
        """PBT's or PB2's scheduler. It changes running trials, which a strategy does not."""
        settings, options = self.settings, self.settings.scheduler.options
        if not settings.scheduler.is_population:
            return None
        interval = options.pop("interval", max(settings.timesteps // 10, 1))
        if interval >= settings.timesteps:
            limit = f"{settings.timesteps:,}"
            raise ConfigError(f"scheduler.interval: must be below timesteps, {limit}.")
        make = pbt if settings.scheduler.type == "pbt" else pb2
        return make(settings.ranges, interval, seed=settings.seed, **options)

    def stopper(self) -> StopWhen:
        return stop_when(timesteps=self.settings.timesteps, **self.settings.stop.to_dict())

    def check_runnable(self) -> None:
        """Imports the user's code, and checks that each environment, model and replay will do."""
        import_users_code(self.settings)
        if function := training_function(self.settings.algorithms[0]):
            function_trainable(function)
            return
        for algorithm in self.settings.algorithms:
            for task in range(len(self.settings.tasks) or 1):
                values = self._values_that_run(algorithm, task)
                for env in envs.values[1:] if (envs := self.settings.grid.get("env")) else ():
                    self._check(values | {"env": env}, task, algorithm)
                if sizes := self.ranges(algorithm).get("buffer_size"):
                    with warnings.catch_warnings(action="ignore", category=ConfigWarning):
                        self._check(values | {"buffer_size": max(sizes.extremes)}, task, algorithm)

    def _values_that_run(self, algorithm: str, task: int) -> dict[str, Any]:
        """An option that only the user's own code refuses fails its trials, not the whole sweep."""
        ranges = self.ranges(algorithm) if self.settings.ranges else {}
        typical, errors = typical_values(ranges), []
        own = [key for key in ranges if "env_config" in key or "custom_model" in key]
        for change in [{}, *({key: value} for key in own for value in ranges[key].extremes)]:
            try:
                self._check(typical | change, task, algorithm)
                return typical | change
            except ConfigError as error:
                errors.append(error)
        raise errors[0]

    def _check(self, values: Mapping[str, Any], task: int, algorithm: str) -> None:
        config = self.config(self.run_of(values, task, algorithm))
        config.pop("algorithm", None)
        get_trainer(algorithm).check(config)
