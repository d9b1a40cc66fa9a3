"""Episodes: one in progress, a finished one, and the metrics of many."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.multi_agent import SOLE_AGENT
from tune_rl.envs.names import find_named
from tune_rl.errors import ConfigError, did_you_mean

_HOOKS = ("on_episode_start", "on_episode_step", "on_episode_end")


@dataclass
class Episode:
    """What callbacks see. `user_data` is theirs; numbers in `custom_metrics` reach the results."""

    length: int = 0
    total_reward: float = 0.0
    custom_metrics: dict[str, float] = field(default_factory=dict)
    user_data: dict[str, Any] = field(default_factory=dict)
    infos: dict[Any, Any] = field(default_factory=dict)

    def last_info_for(self, agent_id: Any = SOLE_AGENT) -> Any:
        return self.infos.get(agent_id)


class EpisodeCallbacks:
    """Subclass this and name it as `callbacks` in the config. It runs where the episode does.

    `on_episode_start`, `on_episode_step` and `on_episode_end` get the keywords `episode` and `env`.
    An episode has `length`, `total_reward`, `last_info_for(agent_id)`, and the dicts `user_data`
    and `custom_metrics`. Any other method whose name starts with `on_` is refused.
    """

    def on_episode_start(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
        pass

    def on_episode_step(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
        pass

    def on_episode_end(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
        pass


def callbacks_class(config: AlgorithmConfig) -> type[EpisodeCallbacks]:
    found = find_named(config.callbacks or EpisodeCallbacks, "callbacks")
    if not (isinstance(found, type) and issubclass(found, EpisodeCallbacks)):
        raise ConfigError(f"callbacks: {config.callbacks} is not an EpisodeCallbacks subclass.")
    called = f"Only {', '.join(_HOOKS[:-1])} and {_HOOKS[-1]} are."
    for name in dir(found):
        if name.startswith("on_") and name not in _HOOKS and callable(getattr(found, name)):
            raise ConfigError(
                f"callbacks: {found.__name__}.{name} would never be called. {called} Rename it if "
                f"it is a helper of your own.{did_you_mean(name, _HOOKS)}"
            )
    own = [name for name in dir(found) if name not in dir(EpisodeCallbacks)]
    methods = [name for name in own if callable(getattr(found, name))]
    if methods and all(getattr(found, each) is getattr(EpisodeCallbacks, each) for each in _HOOKS):
        raise ConfigError(
            f"callbacks: {found.__name__}.{methods[0]} would never be called. {called}"
        )
    return found


class FinishedEpisode(NamedTuple):
    env_index: int  # among all sampling environments
    length: int
    total_reward: float
    agent_returns: Sequence[tuple[str, float]]  # each agent's policy id and return
    custom_metrics: dict[str, float]
    success: float | None = None  # from `info`; with several agents, the mean of theirs
    arms: Sequence[tuple[str, int, float]] = ()  # under a bandit: policy id, arm and return


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


def standard_error(by_episode: Sequence[Sequence[float]]) -> float:
    """Of the mean of all values. Only episodes are independent, not the agents within one."""
    count = len(by_episode)
    if count < 2:
        return math.nan
    values = [value for group in by_episode for value in group]
    center = mean(values)
    residuals = [math.fsum(group) - center * len(group) for group in by_episode]
    return math.hypot(*residuals) * math.sqrt(count / (count - 1)) / len(values)


_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": mean,
    "min": lambda values: min(values, default=math.nan),
    "max": lambda values: max(values, default=math.nan),
}


def summarize(episodes: Sequence[FinishedEpisode], policy_ids: Iterable[str]) -> dict[str, Any]:
    returns = [episode.total_reward for episode in episodes]
    lengths = [episode.length for episode in episodes]
    by_policy: dict[str, list[float]] = {policy_id: [] for policy_id in policy_ids}
    custom = defaultdict(list)
    for episode in episodes:
        for policy_id, agent_return in episode.agent_returns:
            by_policy[policy_id].append(agent_return)
        for name, value in episode.custom_metrics.items():
            custom[name].append(value)
    summary: dict[str, Any] = {"episode_len_mean": mean(lengths), "custom_metrics": {}}
    # Some environments give `is_success` only when it is true.
    successes = [episode.success for episode in episodes]
    is_known = any(success is not None for success in successes)
    summary["success_rate"] = mean([each or 0.0 for each in successes]) if is_known else math.nan
    for suffix, statistic in _STATISTICS.items():
        summary[f"episode_reward_{suffix}"] = statistic(returns)
        summary[f"policy_reward_{suffix}"] = {key: statistic(by_policy[key]) for key in by_policy}
        summary["custom_metrics"] |= {f"{key}_{suffix}": statistic(custom[key]) for key in custom}
    return {**summary, "hist_stats": {"episode_reward": returns, "episode_lengths": lengths}}
