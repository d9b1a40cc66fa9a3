"""Whole episodes in environments of their own, which leave training as it was."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

from gymnasium.vector import VectorEnv

from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.making import close_envs, make_envs
from tune_rl.envs.registry import EnvCreator
from tune_rl.envs.watchdog import watchdog
from tune_rl.envs.wrappers import time_limit
from tune_rl.errors import ConfigWarning
from tune_rl.nn.compiled.random import Rng, new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.collector import Collector, next_seed
from tune_rl.sampling.episodes import FinishedEpisode, summarize
from tune_rl.sampling.run_spec import collector_for
from tune_rl.sampling.seeding import seeded_globals

DEFAULT_STEP_CAP = 10_000
_LONGEST_PROBE = 100_000
_OVERRUN = 10  # times the steps of a scheduled evaluation, for an episode with no time limit


class Evaluator:
    def __init__(
        self,
        config: AlgorithmConfig,
        env_creator: EnvCreator,
        policies: Mapping[str, Policy],
        run_index: int = 0,
        seed: int = 0,
    ) -> None:
        self._config, self._policies = config, policies
        count = config.num_envs_per_worker
        if not config.evaluation_schedule:
            count = min(count, config.evaluation_duration)
        place = {"run_index": run_index, "in_evaluation": True}
        with watchdog(config.worker_timeout_s), seeded_globals(new_rng(seed, 0, 1)):
            self._envs = make_envs(config, env_creator, count, **place)
        first = self._envs[0]
        self._width = first.num_envs if isinstance(first, VectorEnv) else count
        limit = config.evaluation_config.horizon or config.horizon or time_limit(first)
        self._cap, self._cap_is_guess = limit or DEFAULT_STEP_CAP, not limit
        self._probed_for = 0  # steps, in which random play has not ended
        self._collectors: dict[int, Collector] = {}  # by their cap
        self.steps_taken = 0

    def play(self, episodes: int, *key: int) -> list[FinishedEpisode]:
        """Exactly that many episodes. The same `key` gives the same starts, in the same order."""
        rng, width = new_rng(*key), self._width
        seeds = [next_seed(rng) for _ in range(episodes)]
        rounds = (seeds[first : first + width] for first in range(0, episodes, width))
        return [episode for each in rounds for episode in self._play_round(each, rng)]

    def play_for(self, steps: int, *key: int) -> list[FinishedEpisode]:
        """As many whole episodes as their mean length says will fit in `steps`, and at least one.

        Starts depend on `key` alone. A round at most doubles the episodes, so that a few short
        ones cannot commit many more steps than were asked for. Nor can one that may never end.
        """
        starts, rng = new_rng(*key), new_rng(*key, 0)
        played: list[FinishedEpisode] = []
        count, spent, longest = 1, 0, _OVERRUN * steps
        while count > 0:
            new = self._play_round([next_seed(starts) for _ in range(count)], rng, longest)
            played += new
            spent += sum(episode.length for episode in new)
            count = min((steps - spent) * len(played) // spent, len(played), self._width)
        return played

    def _play_round(
        self, seeds: list[int], rng: Rng, longest: int = sys.maxsize
    ) -> list[FinishedEpisode]:
        explore = self._config.evaluation_config.explore
        cap = min(self._cap, longest) if self._cap_is_guess else self._cap
        if cap not in self._collectors:
            self._collectors[cap] = collector_for(self._envs, self._policies, self._config, cap)
        played = self._played_by(self._collectors[cap], seeds, Acting(explore, rng))
        if self._cap_is_guess and any(episode.length >= cap for episode in played):
            if self._raise_cap(min(longest, _LONGEST_PROBE)):
                return self._play_round(seeds, rng, longest)
            message = (
                f"An evaluation episode was cut at {cap:,} steps, since the environment has no "
                "time limit. To choose the length, set horizon or evaluation_config.horizon."
            )
            warnings.warn(message, ConfigWarning, stacklevel=2)
        return sorted(played, key=lambda episode: episode.env_index)

    def _played_by(
        self, collector: Collector, seeds: list[int], acting: Acting
    ) -> list[FinishedEpisode]:
        with watchdog(self._config.worker_timeout_s), seeded_globals(new_rng(*seeds)):
            played = collector.play(seeds, acting)
        self.steps_taken += sum(episode.length for episode in played)
        return played

    def _raise_cap(self, longest: int) -> bool:
        """If episodes are long by nature. Random play decides, so all trials get the same cap."""
        if longest <= max(self._cap, self._probed_for):
            return False
        players = {
            key: RandomPolicy(policy.observation_space, policy.action_space, policy.config)
            for key, policy in self._policies.items()
        }
        collector = collector_for(self._envs, players, self._config, longest)
        [episode] = self._played_by(collector, [0], Acting(True, new_rng(0)))
        has_ended = episode.length < longest
        self._probed_for = _LONGEST_PROBE if has_ended else longest
        if not (has_ended and episode.length >= self._cap):
            return False
        self._cap = 10 * episode.length
        return True

    def close(self) -> None:
        close_envs(self._envs)


def evaluation_result(played: list[FinishedEpisode], config: AlgorithmConfig) -> dict[str, Any]:
    summary = summarize(played, config.multiagent.specs)
    return {**summary, "episodes": len(played), "score": score_of(summary, config)}


def score_of(summary: Mapping[str, Any], config: AlgorithmConfig) -> float:
    if policy_id := config.multiagent.score_policy:
        return float(summary["policy_reward_mean"][policy_id])
    return float(summary["episode_reward_mean"])
