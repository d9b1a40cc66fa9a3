"""The plan under `searcher: auto`: which algorithms take part, and what each searches."""

from typing import Any

from tune_rl.algorithms.registry import ALGORITHMS, config_class, get_trainer
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.search.auto import DEFAULT_BUDGET
from tune_rl.search.candidates import Search
from tune_rl.search.portfolio import experience_of
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings, Task
from tune_rl.sweep.file.space import with_space


def auto_plan(settings: SweepSettings) -> Plan:
    own_evaluation = any(
        key.startswith("evaluation_") and key != "evaluation_config" for key in settings.config
    )
    if (settings.stop.score is not None or settings.stop.plateau) and not own_evaluation:
        raise ConfigError(
            "stop: `searcher: auto` evaluates too seldom to stop by the score. Leave it out, or "
            "set config.evaluation_interval."
        )
    names = _suitable(settings) if settings.algorithm == "auto" else settings.algorithms
    searches = {name: _search(settings, name, names) for name in names}
    settings = settings.model_copy(update={"algorithm": names if len(names) > 1 else names[0]})
    return Plan(with_budget(settings), searches)


def with_budget(settings: SweepSettings) -> SweepSettings:
    unbounded = not (settings.budget or settings.trials or settings.time_budget_s)
    budget = DEFAULT_BUDGET if unbounded else settings.budget
    if budget and budget < len(settings.tasks):
        raise ConfigError(f"budget: {budget:g} runs cannot cover {len(settings.tasks)} tasks.")
    return settings.model_copy(update={"budget": budget})


def _suitable(settings: SweepSettings) -> list[str]:
    """Those that can run every task, and that have every key which is fixed or searched."""
    places = {name: known.auto_place for name in ALGORITHMS if (known := experience_of(name))}
    names, errors = [], []
    for name in sorted(filter(places.get, places), key=lambda name: places[name] or 0):
        try:
            config = {"env": settings.env, **_own_part(settings, name, [name])[0]}
            for task in range(len(settings.tasks) or 1):
                get_trainer(name).check(Plan(settings).on_task(config, task))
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
    base = getattr(experience_of(name), "base", {})
    config = {key: value for key, value in base.items() if key not in space} | config
    own = settings.model_copy(update={"algorithm": name, "config": config, "space": space})
    # The config alone is the default's, and so must not get the length of a searched schedule.
    return with_space(own.model_copy(update={"space": {}})).config, with_space(own).ranges


def _search(settings: SweepSettings, name: str, names: list[str]) -> Search:
    config, ranges = _own_part(settings, name, names)
    first = (settings.tasks or [Task()])[0]
    config = {"env": first.env or settings.env, **config}
    space = None if settings.space is None else ranges
    return Search.plan(name, config, space, settings.timesteps, first.env_config)
