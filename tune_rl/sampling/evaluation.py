"""Whole episodes in environments of their own, which leave training as it was."""

from collections.abc import Mapping
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import merge
from tune_rl.envs.registry import EnvCreator, make_env
from tune_rl.nn.compiled.random import Rng, new_rng
from tune_rl.nn.seeding import seeded_torch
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
        count = config.num_envs_per_worker
        if not config.evaluation_schedule:
            count = min(count, config.evaluation_duration)
        self._envs = [make_env(env_creator, env_config, 0, index) for index in range(count)]
        time_limit = getattr(getattr(self._envs[0], "spec", None), "max_episode_steps", None)
        cap = config.evaluation_config.horizon or config.horizon or time_limit or DEFAULT_STEP_CAP
        self._collector = collector_for(self._envs, policies, config, cap)

    def play(self, episodes: int, *key: int) -> list[FinishedEpisode]:
        """Exactly that many episodes. The same `key` gives the same starts, in the same order."""
        rng, width = new_rng(*key), len(self._envs)
        seeds = [next_seed(rng) for _ in range(episodes)]
        rounds = (seeds[first : first + width] for first in range(0, episodes, width))
        return [episode for each in rounds for episode in self._play_round(each, rng)]

    def play_for(self, steps: int, *key: int) -> list[FinishedEpisode]:
        """As many whole episodes as their mean length says will fit in `steps`, and at least one.

        Starts depend on `key` alone. A round at most doubles the episodes, so that a few short
        ones cannot commit many more steps than were asked for.
        """
        starts, rng = new_rng(*key), new_rng(*key, 0)
        played: list[FinishedEpisode] = []
        count, spent = 1, 0
        while count > 0:
            new = self._play_round([next_seed(starts) for _ in range(count)], rng)
            played += new
            spent += sum(episode.length for episode in new)
            count = min((steps - spent) * len(played) // spent, len(played), len(self._envs))
        return played

    def _play_round(self, seeds: list[int], rng: Rng) -> list[FinishedEpisode]:
        acting = Acting(self._config.evaluation_config.explore, rng)
        with seeded_torch(new_rng(*seeds)):
            played = self._collector.play(seeds, acting)
        return sorted(played, key=lambda episode: episode.env_index)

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
