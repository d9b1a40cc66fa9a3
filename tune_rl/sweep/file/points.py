"""The configs that a sweep tries first: its `points`, and the best of a `warm_start`."""

from typing import Any

from tune_rl.config.dicts import MISSING, covers, flatten, look_up
from tune_rl.errors import ConfigError
from tune_rl.records.files import read_saved
from tune_rl.records.history import Trial
from tune_rl.records.reader import JournalReader
from tune_rl.records.roles import DEFAULT
from tune_rl.records.standings import best_configs
from tune_rl.registry import algorithm_name
from tune_rl.search.space.priors import search_prior_of
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings

_FROM_WARM_START = 4
_SWEEP_KEYS = ("env", "seed")


def with_points(settings: SweepSettings) -> SweepSettings:
    points = [dict(point) for point in settings.points]
    for index, point in enumerate(points):
        if "algorithm" in point:
            point["algorithm"] = algorithm_name(point["algorithm"])
        for key in point:
            if key in _SWEEP_KEYS or _is_fixed(settings, key):
                raise ConfigError(f"points.{index}.{key}: is fixed for the whole sweep.")
    if settings.warm_start:
        try:
            points += _best_of(settings.warm_start, settings)
        except ConfigError as error:
            raise ConfigError(f"warm_start: {error}") from None
    if len(settings.algorithms) == 1:
        only = ("algorithm", settings.algorithm)
        points = [dict(item for item in point.items() if item != only) for point in points]
    return settings.model_copy(update={"points": points})


def check_points(plan: Plan) -> None:
    names = plan.settings.algorithms
    for index, point in enumerate(plan.settings.points):
        values = dict(point)
        if (name := values.pop("algorithm", names[0])) not in names:
            raise ConfigError(f"points.{index}.algorithm: {name} is not among {', '.join(names)}.")
        try:
            plan.parse(plan.config_with(values, algorithm=name))
        except ConfigError as error:
            raise ConfigError(f"points.{index}.{error}") from None


def _is_fixed(settings: SweepSettings, key: str) -> bool:
    return any(covers(key, other) or covers(other, key) for other in flatten(settings.config))


def _best_of(folder: str, settings: SweepSettings) -> list[dict[str, Any]]:
    earlier = Plan.from_dict(read_saved(folder)).settings
    journal = JournalReader(folder, keep_metrics=False)
    journal.refresh()
    stretch = settings.timesteps / earlier.timesteps
    points = []
    for trial in best_configs(journal.sweep):
        name = trial.config.get("algorithm", earlier.algorithms[0])
        values = _warm_start_values(trial, settings)
        if name in settings.algorithms and (values or trial.role.config_name == DEFAULT):
            points.append({"algorithm": name} | _stretched(values, name, stretch))
    if not points:
        raise ConfigError(
            f"{folder} has no finished trial with an algorithm and keys of this sweep."
        )
    return points[:_FROM_WARM_START]


def _warm_start_values(trial: Trial, settings: SweepSettings) -> dict[str, Any]:
    """An earlier trial's searched values, for the keys that this sweep leaves open."""
    values = {}
    for key in trial.searched:
        is_free = key not in (*_SWEEP_KEYS, "start_from") and not _is_fixed(settings, key)
        is_searched = settings.space is None or key in settings.ranges
        if is_free and is_searched and (value := look_up(trial.config, key)) is not MISSING:
            values[key] = value
    return values


def _stretched(values: dict[str, Any], algorithm: str, stretch: float) -> dict[str, Any]:
    """The values that are shares of a run keep their share."""
    prior = search_prior_of(algorithm)
    shares = prior.shares if prior else ()
    return {k: max(round(v * stretch), 1) if k in shares else v for k, v in values.items()}
