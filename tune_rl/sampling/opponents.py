"""Evaluation against a fixed opponent. In self-play, a better policy also has a better rival."""

from collections.abc import Iterable, Mapping
from typing import Any

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.sections import PolicySpec
from tune_rl.envs.multi_agent import SOLE_AGENT
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy
from tune_rl.sampling.episodes import Episode, FinishedEpisode, mean
from tune_rl.sampling.mapping import PolicyMapping

_SEATING = "tune_rl.seating"  # in an episode's `user_data`


def check_opponent(
    config: AlgorithmConfig, agents: Iterable[str], spaces: Mapping[str, Any], trained: list[str]
) -> None:
    """`spaces` are those of each policy."""
    opponent, key = config.evaluation_config.opponent, "evaluation_config.opponent"
    if opponent is None or opponent == "auto":
        return
    if set(agents) == {SOLE_AGENT}:
        raise ConfigError(f"{key}: needs an environment with several agents.")
    options = ["random", *(policy_id for policy_id in spaces if policy_id not in trained)]
    if opponent not in options or opponent in (*trained, config.multiagent.score_policy):
        raise ConfigError(
            f"{key}: must be random, or a policy that is neither trained nor scored, not "
            f"{opponent!r}.{did_you_mean(opponent, options)}"
        )
    if opponent in spaces and any(spaces[each] != spaces[opponent] for each in trained):
        raise ConfigError(f"{key}: {opponent!r} lacks the spaces of the policies that it replaces.")


class Opposition:
    """Lets the sides of a game take turns: one plays as it has learned, the rest as the opponent.

    A side is a policy that learns. If all agents share one, it is an agent.

    Attributes:
        config: For a collector. Its mapping puts the opponent in place.
        policies: The given ones, and the stand-ins that play at random.
    """

    def __init__(self, config: AlgorithmConfig, policies: Mapping[str, Policy]) -> None:
        multiagent, opponent = config.multiagent, config.evaluation_config.opponent
        self._mapping = PolicyMapping(multiagent)
        able = [key for key, policy in policies.items() if isinstance(policy, LearningPolicy)]
        trained = able if multiagent.policies_to_train is None else multiagent.policies_to_train
        self._scored = [multiagent.score_policy] if multiagent.score_policy else trained
        self._is_shared = len(policies.keys() - {opponent}) == 1
        self._given, self.policies = set(policies), dict(policies)
        self._rivals: dict[str, str] = {}  # who plays for each policy when it is not its turn
        for policy_id in (*trained, *self._scored):
            self._rivals[policy_id] = rival = str(opponent)
            if rival not in policies:
                self._rivals[policy_id] = rival = f"{policy_id}, at random"
                own = policies[policy_id]
                self.policies[rival] = RandomPolicy(own.observation_space, own.action_space, config)
        seated = {
            "policies": dict.fromkeys(self.policies, PolicySpec()),
            "policy_mapping_fn": self._policy_for,
        }
        self.config = config.model_copy(update={"multiagent": multiagent.model_copy(update=seated)})
        self.restart()

    def restart(self) -> None:
        """The next episode is the first side's."""
        self._episodes = 0
        self._num_sides = 1

    def _policy_for(self, agent_id: Any, episode: Episode) -> str:
        policy_id = self._mapping(agent_id, episode)
        if _SEATING not in episode.user_data:
            episode.user_data[_SEATING] = self._episodes % self._num_sides, []
            self._episodes += 1
        turn, sides = episode.user_data[_SEATING]  # sides are numbered as they appear
        if policy_id in self._scored:
            if (side := agent_id if self._is_shared else policy_id) not in sides:
                sides.append(side)
                self._num_sides = max(self._num_sides, len(sides))
            if sides.index(side) == turn:
                return policy_id
        return self._rivals.get(policy_id, policy_id)

    def scored(self, episode: FinishedEpisode) -> FinishedEpisode:
        """With the mean return of the side whose turn it was, in place of the sum over agents."""
        returns = [pair for pair in episode.agent_returns if pair[0] in self._given]
        own = [value for policy_id, value in returns if policy_id in self._scored]
        return episode._replace(total_reward=mean(own or [0.0]), agent_returns=returns)
