"""Whole episodes in environments of their own, which leave training as it was."""

from collections.abc import Mapping
from typing import Any

from gymnasium.vector import VectorEnv

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import flatten
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.registry import EnvCreator
from tune_rl.envs.watchdog import watchdog
from tune_rl.envs.wrappers import has_equal_parts, is_stock, time_limit
from tune_rl.errors import EndlessEpisodeError
from tune_rl.nn.compiled.random import Rng, new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.collector import next_seed
from tune_rl.sampling.episodes import FinishedEpisode, mean, standard_error, summarize
from tune_rl.sampling.opponents import Opposition
from tune_rl.sampling.run_spec import collector_for
from tune_rl.sampling.seeding import seeded_globals

LONGEST_EPISODE = 1_000_000  # with no time limit. One that gets this far is taken to be endless.


class Evaluator:
    def __init__(
        self,
        config: AlgorithmConfig,
        env_creator: EnvCreator,
        policies: Mapping[str, Policy],
        run_index: int = 0,
        seed: int = 0,
    ) -> None:
        self._config, self._creator, self._run_index = config, env_creator, run_index
        self._policies = policies
        # `auto` is left only where there is nothing to decide.
        has_opponent = config.evaluation_config.opponent not in (None, "auto")
        self._opposition = Opposition(config, policies) if has_opponent else None
        self.steps_taken = 0
        self._build(seed)

    def _build(self, *key: int) -> None:
        config, creator = self._config, self._creator
        count = config.num_envs_per_worker
        if not config.evaluation_schedule:
            count = min(count, config.evaluation_duration)
        place = {"run_index": self._run_index, "in_evaluation": True}
        with watchdog(config.worker_timeout_s), seeded_globals(new_rng(*key, 0, 1)):
            self._envs = make_envs(config, creator, count, **place)
            first, self._width = self._envs[0], len(self._envs)
            self._is_kept = config.evaluation_config.reuse_env or is_stock(first)
            if not is_stock(first) and has_equal_parts(first):  # which may take their cases in turn
                self.close()
                self._envs = make_envs(config, creator, 1, **place)
            elif isinstance(first, VectorEnv):
                self._width = first.num_envs
        self._limit = (
            config.evaluation_config.horizon or config.horizon or time_limit(self._envs[0])
        )
        policies = self._policies
        if self._opposition:
            config, policies = self._opposition.config, self._opposition.policies
        self._collector = collector_for(
            self._envs, policies, config, self._limit or LONGEST_EPISODE
        )
        self._must_rebuild = False

    def _begin(self, *key: int) -> None:
        """A user's environment may remember earlier policies, as in a curriculum's level."""
        if self._must_rebuild:
            with watchdog(self._config.worker_timeout_s):
                self.close()
            self._build(*key)
        self._must_rebuild = not self._is_kept
        if self._opposition:
            self._opposition.restart()

    def play(self, episodes: int, *key: int) -> list[FinishedEpisode]:
        """Exactly that many episodes. The same `key` gives the same starts, in the same order."""
        self._begin(*key)
        rng, width = new_rng(*key), self._width
        seeds = [next_seed(rng) for _ in range(episodes)]
        rounds = (seeds[first : first + width] for first in range(0, episodes, width))
        return [episode for each in rounds for episode in self._play_round(each, rng)]

    def play_for(self, steps: int, *key: int) -> list[FinishedEpisode]:
        """As many whole episodes as their mean length says will fit in `steps`, and at least one.

        Starts depend on `key` alone. A round at most doubles the episodes, so that a few short
        ones cannot commit many more steps than were asked for.
        """
        self._begin(*key)
        starts, rng = new_rng(*key), new_rng(*key, 0)
        played: list[FinishedEpisode] = []
        count, spent = 1, 0
        while count > 0:
            new = self._play_round([next_seed(starts) for _ in range(count)], rng)
            played += new
            spent += sum(episode.length for episode in new)
            count = min((steps - spent) * len(played) // spent, len(played), self._width)
        return played

    def _play_round(self, seeds: list[int], rng: Rng) -> list[FinishedEpisode]:
        acting = Acting(self._config.evaluation_config.explore, rng)
        with watchdog(self._config.worker_timeout_s), seeded_globals(new_rng(*seeds)):
            played = self._collector.play(seeds, acting)
        self.steps_taken += sum(episode.length for episode in played)
        if not self._limit and any(episode.length >= LONGEST_EPISODE for episode in played):
            raise EndlessEpisodeError(
                f"env: has no time limit, and an evaluation episode has not ended in "
                f"{LONGEST_EPISODE:,} steps. Say how many steps a score covers: set horizon, or "
                "evaluation_config.horizon to leave training as it is."
            )
        if self._opposition:
            played = list(map(self._opposition.scored, played))
        return sorted(played, key=lambda episode: episode.env_index)

    def close(self) -> None:
        envs, self._envs = self._envs, []
        close_envs(envs)


def evaluation_result(played: list[FinishedEpisode], config: AlgorithmConfig) -> dict[str, Any]:
    summary = summarize(played, config.multiagent.specs)
    return {**summary, "episodes": len(played), **score_of(played, config)}


def evaluation_metrics(played: list[FinishedEpisode], config: AlgorithmConfig) -> dict[str, Any]:
    """Under the flat keys of a trainer's result. Those of training get these values too."""
    found = evaluation_result(played, config)
    flat = flatten({**found, "evaluation": found})
    return {key.replace(".", "/"): v for key, v in flat.items() if isinstance(v, int | float)}


def score_of(played: list[FinishedEpisode], config: AlgorithmConfig) -> dict[str, Any]:
    """The `score` of these episodes, its standard error, and how many of them it covers."""
    if policy_id := config.multiagent.score_policy:
        own = ([value for key, value in each.agent_returns if key == policy_id] for each in played)
        by_episode = [returns for returns in own if returns]
    else:
        by_episode = [[episode.total_reward] for episode in played]
    return {
        "score": mean([value for returns in by_episode for value in returns]),
        "score_error": standard_error(by_episode),
        "score_episodes": len(by_episode),
    }
