"""From a sweep's settings to its plan: which algorithms take part, and what each searches."""

from dataclasses import replace
from typing import Any

from tune_rl.algorithms.lookup import config_class, training_function
from tune_rl.config.dicts import flatten, with_values
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.registry import ALGORITHMS
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.fitting import fitted_search, on_one_core
from tune_rl.search.space.priors import search_prior_of
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.search.strategy.auto import DEFAULT_BUDGET
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.points import with_points
from tune_rl.sweep.file.settings import SweepSettings, Task
from tune_rl.sweep.file.space import checked_space


def has_function(settings: SweepSettings) -> bool:
    return settings.algorithm != "auto" and any(map(training_function, settings.algorithms))


def planned(settings: SweepSettings, run_specs: RunSpecs) -> Plan:
    if settings.is_auto:
        _check_stop(settings)
        settings = _with_budget(settings)
    if has_function(settings):
        settings = with_points(_for_function(settings))
        searches = [_function_search(settings)]
    else:
        is_open = settings.algorithm == "auto"
        names = _suitable(settings, run_specs) if is_open else settings.algorithms
        searches = [_trainer_search(settings, name, names, run_specs) for name in names]
        changes: dict[str, Any] = {"algorithm": names if len(names) > 1 else names[0]}
        if not settings.is_auto:
            config = {key: value for key, value in searches[0].config.items() if key != "env"}
            changes |= {"config": config, "space": dict(sorted(searches[0].ranges.items()))}
        settings = with_points(settings.model_copy(update=changes))
    return Plan(settings, {search.algorithm: search for search in searches}, run_specs=run_specs)


def _check_stop(settings: SweepSettings) -> None:
    for key in ("seconds", "iterations"):
        if getattr(settings.stop, key):
            raise ConfigError(
                f"stop.{key}: `searcher: auto` compares whole runs, and this would cut them short. "
                "Lower timesteps, or set time_budget_s."
            )
    own_evaluation = any(
        key.startswith("evaluation_") and key != "evaluation_config" for key in settings.config
    )
    by_score = settings.stop.score is not None or settings.stop.plateau
    if by_score and not own_evaluation and not has_function(settings):
        raise ConfigError(
            "stop: `searcher: auto` evaluates too seldom to stop by the score. Leave it out, or "
            "set config.evaluation_interval."
        )


def _with_budget(settings: SweepSettings) -> SweepSettings:
    unbounded = not (settings.budget or settings.trials or settings.time_budget_s)
    budget = DEFAULT_BUDGET if unbounded else settings.budget
    if budget and budget < len(settings.tasks):
        raise ConfigError(f"budget: {budget:g} runs cannot cover {len(settings.tasks)} tasks.")
    return settings.model_copy(update={"budget": budget})


def _suitable(settings: SweepSettings, run_specs: RunSpecs) -> list[str]:
    """Those that can run every task, and that have every key which is fixed or searched."""
    places = {name: known.auto_place for name in ALGORITHMS if (known := search_prior_of(name))}
    names, errors = [], []
    for name in sorted(filter(places.get, places), key=lambda name: places[name] or 0):
        try:
            config = {"env": settings.env, **_own_part(settings, name, [name])[0]}
            for task in settings.tasks or [Task()]:
                run_specs.checked(name, task.applied_to(config, settings.env))
            names.append(name)
        except ConfigError as error:
            errors.append(error)
    if not names:
        raise errors[0]
    return names


def _own_part(
    settings: SweepSettings, name: str, names: list[str]
) -> tuple[dict[str, Any], dict[str, Range]]:
    """One algorithm's config and space, checked, without the keys that only the others have."""

    def is_own(key: str) -> bool:
        has_it = [config_class(each).has_key(key) for each in (name, *names)]
        return has_it[0] or not any(has_it)

    config = {key: value for key, value in settings.config.items() if is_own(key)}
    space = {key: span for key, span in settings.ranges.items() if is_own(key)}
    if settings.is_auto:
        config = on_one_core(name, config, [*space])
    return checked_space(name, config, space, settings.timesteps)


def _trainer_search(
    settings: SweepSettings, name: str, names: list[str], run_specs: RunSpecs
) -> AlgorithmSearch:
    config, ranges = _own_part(settings, name, names)
    first = (settings.tasks or [Task()])[0]
    config = {"env": first.env or settings.env, **config}
    space = None if settings.space is None else ranges
    search = fitted_search(name, config, space, settings.timesteps, first.env_config, (), run_specs)
    if space is None and settings.scheduler.is_population:
        is_mutable = config_class(name).is_mutable
        search = replace(search, ranges={k: s for k, s in search.ranges.items() if is_mutable(k)})
    return search if settings.is_auto else replace(search, portfolio=[])


def _for_function(settings: SweepSettings) -> SweepSettings:
    """Nothing here knows or checks the keys of `module:function`."""
    name, *others = settings.algorithms
    if others:
        raise ConfigError("algorithm: a function is searched alone, not in a list.")
    if settings.space is None:
        raise ConfigError(f"space: is required, since {name} has none of its own.")
    if settings.scheduler.is_population:
        raise ConfigError(
            f"scheduler: {settings.scheduler.type} changes running trials, which takes a Trainer."
        )
    if settings.checkpoint_interval:
        raise ConfigError("checkpoint_interval: a function reports its checkpoints itself.")
    if "timesteps" in (*settings.config, *settings.ranges):
        raise ConfigError("timesteps: belongs at the top of the file only.")
    for key in ("algorithm", "num_seeds"):
        if key in settings.config or key in settings.ranges:
            raise ConfigError(f"{key}: the sweep uses this key itself. Rename the function's.")
    # The first point is the default config, which must not be an earlier sweep's winner.
    points = list(map(flatten, settings.points))
    if settings.warm_start and not points:
        points = [{}]
    return settings.model_copy(update={"points": points})


def _function_search(settings: SweepSettings) -> AlgorithmSearch:
    default = with_values({"env": settings.env, **settings.config}, settings.function_defaults)
    return AlgorithmSearch(settings.algorithms[0], settings.timesteps, default, settings.ranges)
