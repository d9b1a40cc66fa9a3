"""The plan for `algorithm: module:function`, whose keys nothing here knows or checks."""

from tune_rl.algorithms.registry import training_function
from tune_rl.config.dicts import flatten
from tune_rl.errors import ConfigError
from tune_rl.search.candidates import Search
from tune_rl.search.domains import with_values
from tune_rl.sweep.file.auto_plan import with_budget
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.points import with_points
from tune_rl.sweep.file.settings import SweepSettings


def has_function(settings: SweepSettings) -> bool:
    return any(map(training_function, settings.algorithms))


def function_plan(settings: SweepSettings) -> Plan:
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
    for key in {"algorithm", "num_seeds"} & {*settings.config, *settings.ranges}:
        raise ConfigError(f"{key}: the sweep uses this key itself. Rename the function's.")
    # The first point is the default config, which must not be an earlier sweep's winner.
    points = list(map(flatten, settings.points)) or [{}] * bool(settings.warm_start)
    settings = with_points(settings.model_copy(update={"points": points}))
    if not settings.is_auto:
        return Plan(settings)
    default = with_values({"env": settings.env, **settings.config}, settings.function_defaults)
    return Plan(with_budget(settings), {name: Search(name, default, settings.ranges, {}, [])})
