"""The configs that a sweep tries first: its `points`, and the best of a `warm_start`."""

from collections.abc import Iterator
from typing import Any

from tune_rl.config.dicts import MISSING, covers, flatten, look_up
from tune_rl.errors import ConfigError
from tune_rl.records.files import read_saved
from tune_rl.records.reader import JournalReader
from tune_rl.records.standings import best_configs
from tune_rl.registry import algorithm_name
from tune_rl.search.space.experience import experience_of
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings

_FROM_WARM_START = 4
_OF_THE_SWEEP = ("env", "seed")


def with_points(settings: SweepSettings) -> SweepSettings:
    points = [dict(point) for point in settings.points]
    for index, point in enumerate(points):
        if "algorithm" in point:
            point["algorithm"] = algorithm_name(point["algorithm"])
        for key in point:
            if key in _OF_THE_SWEEP or _is_fixed(settings, key):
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

    def points() -> Iterator[dict[str, Any]]:
        for trial in best_configs(journal.sweep):
            name = trial.config.get("algorithm", earlier.algorithms[0])
            if name in settings.algorithms:
                known = experience_of(name)
                found = {key: look_up(trial.config, key) for key in trial.searched}
                point = {key: value for key, value in found.items() if value is not MISSING}
                for key in known.shares & set(point) if known else ():
                    point[key] = max(round(point[key] * settings.timesteps / earlier.timesteps), 1)
                free = [key for key in point if key not in _OF_THE_SWEEP]
                free = [key for key in free if not _is_fixed(settings, key)]
                kept = [key for key in free if settings.space is None or key in settings.ranges]
                if kept:
                    yield {"algorithm": name} | {key: point[key] for key in kept}

    if not (found := list(points())[:_FROM_WARM_START]):
        raise ConfigError(
            f"{folder} has no finished trial with an algorithm and keys of this sweep."
        )
    return found
