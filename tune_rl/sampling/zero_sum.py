"""Whether what one agent wins the others lose, so that the sum of their returns scores nothing."""

import contextlib
import math

from tune_rl.envs.multi_agent import SOLE_AGENT
from tune_rl.nn.compiled.random import new_rng
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals

_MAX_EPISODES, _MAX_STEPS = 20, 10_000


def needs_zero_sum_test(run_spec: RunSpec) -> bool:
    """Whether `opponent: auto` is open: there may be several agents, and all count in `score`."""
    config = run_spec.config
    counts_all = not config.multiagent.score_policy or len(run_spec.policies) == 1
    is_open = config.evaluation_config.opponent == "auto"
    return is_open and counts_all and set(run_spec.agents) != {SOLE_AGENT}


def is_zero_sum(player: RandomPlayer) -> bool:
    """Whether the agents' returns differ between random episodes, while their sum does not.

    The episodes are the same for every config. Most other games are told after two.
    """
    episodes: list[FinishedEpisode] = []
    rng, limit = new_rng(0), player.steps + _MAX_STEPS
    player.restart()
    with seeded_globals(new_rng(0)):
        while len(episodes) < _MAX_EPISODES and player.steps < limit:
            for episode in player.play(1, rng).episodes:
                episodes.append(episode)
                if not _have_equal_sums(episodes[0], episode):
                    return False
    return any(episode.agent_returns != episodes[0].agent_returns for episode in episodes)


def _have_equal_sums(first: FinishedEpisode, second: FinishedEpisode) -> bool:
    """Up to the rounding of float32 rewards."""
    size = sum(abs(value) for _, value in (*first.agent_returns, *second.agent_returns))
    return math.isclose(first.total_reward, second.total_reward, rel_tol=0, abs_tol=1e-5 * size)


def opponent_for(run_spec: RunSpec) -> str | None:
    """What `opponent: auto` stands for."""
    with seeded_globals(new_rng(0)), contextlib.closing(RandomPlayer(run_spec)) as player:
        return "random" if is_zero_sum(player) else None
