"""The pruner, population and stopper that a sweep file asks for."""

from ray.tune.schedulers import TrialScheduler

from tune_rl.errors import ConfigError
from tune_rl.search.adapters.population import pb2, pbt
from tune_rl.search.adapters.stopping import StopWhen, stop_when
from tune_rl.search.strategy.pruner import Pruner
from tune_rl.sweep.file.settings import SweepSettings


def pruner_of(settings: SweepSettings) -> Pruner | None:
    asha = settings.scheduler
    if asha.type != "asha":
        return None
    factor = 3 if asha.reduction_factor is None else asha.reduction_factor
    return Pruner.geometric(settings.timesteps, asha.grace_timesteps, factor)


def population_of(settings: SweepSettings) -> TrialScheduler | None:
    """PBT's or PB2's scheduler. It changes running trials, which a strategy does not."""
    options = settings.scheduler.options
    if not settings.scheduler.is_population:
        return None
    interval = options.pop("interval", max(settings.timesteps // 10, 1))
    if interval >= settings.timesteps:
        limit = f"{settings.timesteps:,}"
        raise ConfigError(f"scheduler.interval: must be below timesteps, {limit}.")
    make = pbt if settings.scheduler.type == "pbt" else pb2
    return make(settings.ranges, interval, seed=settings.seed, **options)


def stopper_of(settings: SweepSettings) -> StopWhen:
    return stop_when(timesteps=settings.timesteps, **settings.stop.to_dict())
