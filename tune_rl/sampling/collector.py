"""What both ways of stepping environments offer."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from tune_rl.batch import MultiBatch
from tune_rl.errors import DivergenceError
from tune_rl.nn.compiled.random import Rng, uniform
from tune_rl.policies.policy import Acting
from tune_rl.sampling.episodes import FinishedEpisode


class Collected(NamedTuple):
    batches: MultiBatch
    env_steps: int
    agent_steps: int
    episodes: list[FinishedEpisode]


class Collector(ABC):
    """One instance serves either `collect` or `play`, never both."""

    @abstractmethod
    def collect(self, length: int, rng: Rng) -> Collected:
        """A training fragment of `length` steps in each environment."""

    @abstractmethod
    def play(self, seeds: list[int], acting: Acting) -> list[FinishedEpisode]:
        """One whole episode in each of the first `len(seeds)` environments. No filter changes."""

    @abstractmethod
    def forget_episodes(self) -> None:
        """Make the next fragment start new episodes, seeded from its rng."""


def next_seed(rng: Rng) -> int:
    return int(uniform(rng) * 2**31)


def non_finite(what: str, value: Any, env_index: int, where: str) -> DivergenceError:
    return DivergenceError(
        f"Environment {env_index} gave a non-finite {what}, {where}: {value!s:.200}"
    )
