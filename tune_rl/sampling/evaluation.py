"""Whole episodes in environments of their own, which leave training as it was."""

from collections.abc import Mapping
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import merge
from tune_rl.envs.registry import EnvCreator, make_env
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.collector import next_seed
from tune_rl.sampling.episodes import FinishedEpisode, summarize
from tune_rl.sampling.run_spec import collector_for

DEFAULT_STEP_CAP = 10_000


class Evaluator:
    def __init__(
        self, config: AlgorithmConfig, env_creator: EnvCreator, policies: Mapping[str, Policy]
    ) -> None:
        self._config = config
        env_config = merge(config.env_config, config.evaluation_config.env_config)
        count = min(config.evaluation_duration, config.num_envs_per_worker)
        self._envs = [make_env(env_creator, env_config, 0, index) for index in range(count)]
        time_limit = getattr(getattr(self._envs[0], "spec", None), "max_episode_steps", None)
        cap = config.evaluation_config.horizon or config.horizon or time_limit or DEFAULT_STEP_CAP
        self._collector = collector_for(self._envs, policies, config, cap)

    def play(self, episodes: int, *key: int) -> list[FinishedEpisode]:
        """Exactly that many episodes. The same `key` gives the same starts."""
        rng = new_rng(*key)
        seeds = [next_seed(rng) for _ in range(episodes)]
        return self._collector.play(seeds, Acting(self._config.evaluation_config.explore, rng))

    def close(self) -> None:
        for env in self._envs:
            env.close()


def evaluation_result(played: list[FinishedEpisode], config: AlgorithmConfig) -> dict[str, Any]:
    summary = summarize(played, config.multiagent.specs)
    return {**summary, "episodes": len(played), "score": score_of(summary, config)}


def score_of(summary: Mapping[str, Any], config: AlgorithmConfig) -> float:
    if policy_id := config.multiagent.score_policy:
        return float(summary["policy_reward_mean"][policy_id])
    return float(summary["episode_reward_mean"])
