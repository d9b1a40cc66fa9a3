"""Finds the key in a result that each of a sweep's constraints limits."""

from collections.abc import Mapping

from tune_rl.algorithms.lookup import config_class
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.constraints import Constraint
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.sweep.file.settings import SweepSettings

_EPISODE_METRICS = (
    *("success_rate", "episode_len_mean"),
    *("episode_reward_mean", "episode_reward_min", "episode_reward_max"),
)
_SECTIONS = (  # of a trainer's result
    *("evaluation", "custom_metrics", "info", "timers", "sampler_perf"),
    *("policy_reward_mean", "policy_reward_min", "policy_reward_max"),
)


def constraints_of(
    settings: SweepSettings, searches: Mapping[str, AlgorithmSearch], is_function: bool
) -> list[Constraint]:
    """Raises ConfigError for a name that no trial would report."""
    search = searches[settings.algorithms[0]]
    return [
        Constraint(name, name if is_function else _key(name, search), *limits.ends)
        for name, limits in settings.constraints.items()
    ]


def _key(name: str, search: AlgorithmSearch) -> str:
    keys = ("info_keys", "callbacks", "evaluation_interval", "evaluation_schedule")
    given = {key: search.config[key] for key in keys if key in search.config}
    config = config_class(search.algorithm).parse(given, warn=False)
    prefix = "evaluation/" if config.evaluates else ""
    is_result_key = "/" in name and name.partition("/")[0] in _SECTIONS
    if is_result_key and name not in config.info_keys:
        return name
    if name in config.info_keys or (config.callbacks and name not in _EPISODE_METRICS):
        return f"{prefix}custom_metrics/{name}_mean"
    if name in _EPISODE_METRICS:
        return f"{prefix}{name}"
    hint = did_you_mean(name, [*config.info_keys, *_EPISODE_METRICS])
    raise ConfigError(
        f"constraints.{name}: trials report no such metric.{hint} For a number in the "
        f"environment's info, add info_keys: [{name}] to config."
    )
