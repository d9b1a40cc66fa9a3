"""A sweep's plan: its complete settings, and all that follows from them."""

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

from ray.tune import PlacementGroupFactory
from ray.tune.execution.placement_groups import resource_dict_to_pg_factory

from tune_rl import migrations
from tune_rl.algorithms.lookup import built_in_base, config_class, get_trainer, training_function
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import STORED, stored_for
from tune_rl.config.dicts import merge
from tune_rl.envs.names import as_import_name
from tune_rl.migrations import DEFAULTS_REVISION
from tune_rl.records.constraints import Constraint
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT, HALVING, Candidate, Role
from tune_rl.sampling.probe import EnvFacts
from tune_rl.sampling.timing import StandIn
from tune_rl.search.space.algorithm_search import (
    EVALUATIONS,
    AlgorithmSearch,
    auto_run_cost,
    with_auto_evaluation,
    with_final_evaluation,
)
from tune_rl.search.space.candidates import auto_strategy, halving_candidates
from tune_rl.search.space.checks import typical_values
from tune_rl.search.space.long_runs import LongRun, until_next_stop, with_timed_iterations
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.search.space.sharing import SharedReplay, in_one_env
from tune_rl.search.strategy.auto import DEFAULT_BUDGET
from tune_rl.search.strategy.base import Setup, Strategy
from tune_rl.search.strategy.budget import Budget
from tune_rl.search.strategy.halving import Halving, HalvingSettings, Pace
from tune_rl.search.strategy.samplers import OptunaSearch, RandomSearch
from tune_rl.search.strategy.shared_halving import SharedHalving, SharedSettings
from tune_rl.sweep.file.code import moved
from tune_rl.sweep.file.constraints import constraints_of
from tune_rl.sweep.file.schedulers import pruner_of
from tune_rl.sweep.file.settings import SweepSettings, Task
from tune_rl.training.any_algorithm import trainable_for
from tune_rl.training.function import function_trainable
from tune_rl.workers.resources import Bundle, trials_at_once

_FACTS = ("defaults_revision", "workdir", "code", "sharing_reason")
_START_EVALUATION_SHARE = 0.01  # of the search's steps


class StartingPolicy(NamedTuple):
    """The best of a sweep's starting policies. It is empty until they have been made."""

    algorithm: str = ""
    metrics: dict[str, Any] | None = None  # of its first evaluation
    steps: int = 0  # that making and evaluating them all took


@dataclass(frozen=True)
class Plan:
    settings: SweepSettings
    searches: dict[str, AlgorithmSearch]  # by algorithm
    defaults_revision: int = DEFAULTS_REVISION  # of the release that began it
    workdir: str = ""  # where relative paths start: the folder in which the sweep was started
    code: dict[str, str] = field(default_factory=dict)  # the digests of the user's files
    env_facts: list[EnvFacts] = field(default_factory=lambda: [EnvFacts()])  # by task
    shared_replay: SharedReplay | None = None  # only with a `long_run`
    sharing_reason: str = ""  # why it has one, or has not
    long_run: LongRun | None = None  # what is expected, if the search chooses its run length
    start: StartingPolicy | None = None
    # These are not saved.
    start_locations: dict[str, str] = field(default_factory=dict, compare=False)  # by algorithm
    run_specs: RunSpecs = field(default_factory=RunSpecs, compare=False)
    stand_in: StandIn | None = field(default=None, compare=False)  # for the first task

    def to_dict(self) -> dict[str, Any]:
        searches = {name: search.to_dict() for name, search in self.searches.items()}
        saved = {"settings": self.settings.to_dict(), "searches": searches}
        return saved | {
            "data": stored_for(saved),
            **{name: getattr(self, name) for name in _FACTS},
            "env_facts": [asdict(facts) for facts in self.env_facts],
            "test_steps": self.test_steps,
            "shared_replay": self.shared_replay and self.shared_replay._asdict(),
            "long_run": self.long_run and self.long_run._asdict(),
            "start": self.start and self.start._asdict(),
            "constraints": [constraint._asdict() for constraint in self.constraints],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        STORED.update(saved["data"])
        settings = SweepSettings.parse(saved["settings"])
        searches = {
            name: AlgorithmSearch.from_dict(name, settings.timesteps, search)
            for name, search in saved["searches"].items()
        }
        facts = {name: saved[name] for name in _FACTS}
        facts["shared_replay"] = saved["shared_replay"] and SharedReplay(**saved["shared_replay"])
        facts["long_run"] = saved["long_run"] and LongRun(**saved["long_run"])
        facts["start"] = saved["start"] and StartingPolicy(**saved["start"])
        env_facts = [EnvFacts(**each) for each in saved["env_facts"]]
        return cls(settings, searches, env_facts=env_facts, **facts)

    def facts(self, task: int = 0) -> EnvFacts:
        """What the probe found. A single record stands for all tasks."""
        return self.env_facts[task % len(self.env_facts)]

    @property
    def test_steps(self) -> int:
        return sum(facts.steps for facts in self.env_facts) + (self.start or StartingPolicy()).steps

    @property
    def expected_steps(self) -> float:
        """Roughly how many steps the whole search takes."""
        settings = self.settings
        if self.long_run:
            return settings.total_timesteps or 2 * self.long_run.steps
        return (settings.budget or min(settings.total_trials, DEFAULT_BUDGET)) * settings.timesteps

    @property
    def starting_algorithms(self) -> list[str]:
        return [name for name, search in self.searches.items() if search.start]

    def start_config(self, algorithm: str) -> dict[str, Any]:
        return self.config_with(self.searches[algorithm].start, algorithm=algorithm)

    @property
    def start_evaluation_steps(self) -> int:
        """For each starting policy, and for it and the winner when the two are compared."""
        return math.ceil(min(_START_EVALUATION_SHARE * self.expected_steps, 10_000))

    def with_moved(self, new_places: Sequence[str | os.PathLike[str]]) -> Self:
        """With new places for some of its imports. If its folder is gone, this one takes over."""
        plan = (
            self.updated(imports=moved(self.settings.imports, new_places)) if new_places else self
        )
        return plan if os.path.isdir(plan.workdir) else replace(plan, workdir=os.getcwd())

    def in_workdir(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.chdir(self.workdir if os.path.isdir(self.workdir) else os.getcwd())

    @property
    def constraints(self) -> list[Constraint]:
        return constraints_of(self.settings, self.searches, self.is_function)

    def updated(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.updated(**changes))

    @property
    def tasks(self) -> list[Task]:
        """Those of the file, or of a grid over environments; or else the one environment."""
        if envs := self.settings.grid.get("env"):
            return [Task(env=env) for env in envs.values]
        return self.settings.tasks or [Task()]

    @property
    def is_function(self) -> bool:
        """Whether the algorithm is a user's function, whose checkpoints are not in our format."""
        return bool(training_function(self.settings.algorithms[0]))

    @property
    def trainable(self) -> type:
        if function := training_function(self.settings.algorithms[0]):
            return function_trainable(function)
        return trainable_for({name: get_trainer(name) for name in self.settings.algorithms})

    def function_bundles(self) -> list[Bundle]:
        """What a run of the user's function reserves."""
        trainable: Any = self.trainable
        request = trainable.default_resource_request(self.typical_config)
        if not isinstance(request, PlacementGroupFactory):
            request = resource_dict_to_pg_factory(request)
        return list(request.bundles)

    def users_config(self, run: Role) -> dict[str, Any]:
        """What a user would train, to get such a run on a seed of their own."""
        settings, name, values = self.settings, run.config_name, run.values
        algorithm = run.algorithm or settings.algorithms[0]
        search = self.searches[algorithm]
        if name == DEFAULT and not (settings.is_auto or self.is_function):
            # What is left of a searched schedule, such as its length, would be no one's default.
            searched = {key.partition(".")[0] for key in settings.ranges}
            parts = {key for key in searched if key.endswith("schedule")}
            config = {key: value for key, value in search.config.items() if key not in parts}
            search = replace(search, config=config)
        if self.is_function:
            values = settings.function_defaults | values
        values = {key: value for key, value in values.items() if key != "seed"}
        if self.long_run and run.stage != "explain" and (name != DEFAULT or run.stage == "halving"):
            config = self.long_run.config_for(search, values, run.steps, settings.space is None)
        else:
            config = search.config_for(values)
        return self.as_begun(self.tasks[run.task].applied_to(config, settings.env), algorithm)

    def config(self, run: Role) -> dict[str, Any]:
        """What the trial is given. A search's trials share a seed, to differ by their values."""
        settings, config = self.settings, self.users_config(run)
        seeds = (run.seed, run.values.get("seed"), config.get("seed", settings.seed))
        config["seed"] = next((seed for seed in seeds if seed is not None), None)
        steps = run.steps or settings.timesteps
        if self.is_function:
            return config | {"timesteps": steps}
        if run.stage in HALVING:
            config = self._in_halving(config, run, steps)
        elif settings.is_auto or run.stage == "explain":
            has_own_length = self.long_run or run.stage == "explain"
            config = with_auto_evaluation(config, steps if has_own_length else settings.timesteps)
        stop = settings.stop
        limits = {"training_iteration": stop.iterations, "time_total_s": stop.seconds}
        limits = limits if run.stage == "search" else {"time_total_s": run.seconds}
        if not run.acting_steps:
            algorithm = run.algorithm or settings.algorithms[0]
            config = with_final_evaluation(config, algorithm, steps, **limits)
        if not settings.is_auto and run.stage != "search" and "num_seeds" in config:
            config["num_seeds"] = 1
        if (needs_processes := self.facts(run.task).needs_processes) is not None:
            config.setdefault("env_processes", needs_processes)
        if (is_zero_sum := self.facts(run.task).is_zero_sum) is not None:
            opponent = "random" if is_zero_sum else None
            config = merge(config, {"evaluation_config": {"opponent": opponent}})
        if len(self.searches) > 1:
            config["algorithm"] = run.algorithm
        return config

    def _in_halving(self, config: dict[str, Any], run: Role, steps: int) -> dict[str, Any]:
        length = self.halving_settings.evaluation_steps(steps)
        if not self.shared_replay:
            config = until_next_stop(config, length, (run.start + steps) // 2)
            if seconds := self.settings.time_budget_s:
                config = with_timed_iterations(config, seconds)
            return with_auto_evaluation(config, self.settings.timesteps)
        if not self.has_own_envs:
            config = in_one_env(config, self.parse(config | {"algorithm": run.algorithm}))
        config = until_next_stop(config, length, None)
        return config | {"timesteps_per_iteration": self.shared_replay.round_steps}

    @property
    def has_own_envs(self) -> bool:
        """Whether the user has set how many environments a run has, or how they explore."""
        own = {key.partition(".")[0] for key in (*self.settings.config, *self.settings.ranges)}
        return bool(own & {"num_envs_per_worker", "exploration_config"})

    @property
    def halving_settings(self) -> HalvingSettings:
        return SharedSettings() if self.shared_replay else HalvingSettings()

    def halving_candidates(self) -> Iterator[Candidate]:
        settings, searches = self.settings, list(self.searches.values())
        keeps = bool(self.long_run and self.long_run.keeps_schedules)
        episode_steps = self.facts().time_limit or 0
        return halving_candidates(searches, settings.seed, settings.points, episode_steps, keeps)

    @property
    def has_former_defaults(self) -> bool:
        return self.defaults_revision < DEFAULTS_REVISION

    def as_begun(self, config: dict[str, Any], algorithm: str | None = None) -> dict[str, Any]:
        """With the defaults that the sweep began with, and with its start where that now lies."""
        algorithm = algorithm or config.get("algorithm", self.settings.algorithms[0])
        if isinstance(config.get("env"), str):  # a plain `tune.run` may have been given a class
            config = config | {"env": as_import_name(config["env"])}
        if config.get("start_from") and algorithm in self.start_locations:
            config = config | {"start_from": self.start_locations[algorithm]}
        if not self.has_former_defaults or self.is_function:
            return config
        base = built_in_base(algorithm)
        own, inherited = config_class(algorithm).defaults(), config_class(base or "ppo").defaults()
        former = migrations.former_defaults(base, self.defaults_revision)
        former = migrations.inherited_defaults(former, own, inherited)
        return migrations.as_begun(config, former, self.searches[algorithm].config)

    def config_with(
        self, values: Mapping[str, Any], task: int = 0, algorithm: str = ""
    ) -> dict[str, Any]:
        """The config of a trial with these values."""
        algorithm = algorithm or self.settings.algorithms[0]
        return self.config(Role("", algorithm, dict(values), task=task))

    def parse(self, config: Mapping[str, Any]) -> AlgorithmConfig:
        """A trial's config, checked and with its defaults."""
        config = dict(config)
        algorithm = config.pop("algorithm", self.settings.algorithms[0])
        return config_class(algorithm).parse(config, warn=False)

    @property
    def typical_config(self) -> dict[str, Any]:
        return self.config_with(self.typical_values(self.settings.algorithms[0]))

    def typical_values(self, algorithm: str) -> dict[str, Any]:
        """Under `auto`, the default config is among the trials."""
        return {} if self.settings.is_auto else typical_values(self.searches[algorithm].ranges)

    def strategy(self, sweep: Sweep | None = None, deadline: float = math.inf) -> Strategy:
        """The search's strategy. It goes on from what `sweep` holds, and adds to that."""
        settings, searches = self.settings, list(self.searches.values())
        sweep, setup = self.with_roles(sweep or Sweep()), self.setup
        # For the comparison with the start, and the controller's score.
        reserved = 4 * self.start_evaluation_steps if self.start else 0
        if self.long_run:
            played = max(sweep.driver_steps, self.test_steps) + reserved
            deadline = min(deadline, time.monotonic() + (settings.time_budget_s or math.inf))
            budget = Budget(1, (settings.total_timesteps or math.inf) - played, deadline)
            halving = SharedHalving if self.shared_replay else Halving
            task = self.halving_candidates(), self.pace(), self.facts().time_limit or 0
            anneals = not self.long_run.keeps_schedules
            return halving(sweep, setup, budget, *task, self.halving_settings, anneals)
        for_policy_score = 0 if self.is_function else 2 * EVALUATIONS[-1][1]  # with its checks
        limit = ((settings.budget or math.inf) - for_policy_score) * setup.steps
        budget = Budget(self.run_cost, limit - self.test_steps - reserved, deadline)
        if settings.is_auto:
            # A function's first point is its default config.
            points = settings.points[1:] if self.is_function else settings.points
            sources = searches, settings.seed, points, settings.trials
            return auto_strategy(sweep, setup, budget, *sources)

        def grace(candidate: Candidate) -> float:
            return searches[0].grace(candidate.values)

        kind = OptunaSearch if settings.searcher == "optuna" else RandomSearch
        sampling = (settings.algorithms[0], settings.ranges, settings.total_trials, settings.seed)
        return kind(sweep, setup, budget, *sampling, settings.points, pruner_of(settings), grace)

    def pace(self) -> Pace:
        def slots() -> int:
            return self.settings.max_concurrent_trials or trials_at_once(
                self.parse(self.typical_config)
            )

        return Pace.of(slots, self.facts().step_seconds or 0)

    def with_roles(self, sweep: Sweep) -> Sweep:
        """Completes a sweep that was read, or that is new, with what only its plan says."""
        settings = self.settings
        sweep.metric, sweep.mode = settings.metric, settings.mode
        sweep.constraints, sweep.tasks = self.constraints, len(self.tasks)
        for trial in sweep.trials.values():
            algorithm = trial.role.algorithm or settings.algorithms[0]
            steps = trial.role.steps or settings.timesteps
            trial.role = replace(trial.role, algorithm=algorithm, steps=steps)
        return sweep

    @property
    def setup(self) -> Setup:
        settings = self.settings
        config = self.searches[settings.algorithms[0]].config
        seeds_per_run = config.get("num_seeds", 1) if settings.is_auto else 1
        seed = settings.seed * seeds_per_run if config.get("seed") is None else config["seed"]
        return Setup(settings.timesteps, len(self.tasks), seed, seeds_per_run)

    @property
    def run_cost(self) -> float:
        """The steps that a full run is expected to take."""
        steps = self.settings.timesteps
        return auto_run_cost(steps) * self.setup.seeds_per_run if self.settings.is_auto else steps
