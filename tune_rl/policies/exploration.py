"""How a policy explores: an epsilon for each sampling environment, or for each arm of a bandit.

The ladder is that of Horgan et al. 2018 (arXiv:1803.00933, section 4.1). With discrete actions an
epsilon is the chance of a random one; with continuous ones, the noise's deviation.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tune_rl.config.fields import Count, Fraction, NonNegative, Schedule, Section, Size
from tune_rl.errors import ConfigError
from tune_rl.schedules import anneal, schedule_value

ADAPTIVE = "AdaptiveEpsilonGreedy"
_ANNEALING_KEYS = ("initial_epsilon", "final_epsilon", "epsilon_timesteps")
_DISTRIBUTION_KEYS = ("distribution", "base", "alpha")
_LEVELS = 4  # of the bandit's ladder. Each makes two arms: a plain one, and one that persists.
_BANDIT_HOLD = 100
_BANDIT_CORRELATION = 0.9


class EpsilonDistribution(Section):
    type: Literal["PerWorkerEpsilonGreedy", "AdaptiveEpsilonGreedy"] = "PerWorkerEpsilonGreedy"
    """An epsilon for each sampling environment, or one for each episode from a bandit."""
    distribution: Literal["geometric", "linear", "constant"] = "geometric"
    """The spacing of the environments' epsilons, from `base` to `base ** (1 + alpha)`."""
    base: Fraction = 0.4
    """The first environment's epsilon."""
    alpha: NonNegative = 7.0
    """How far below `base` the last environment lies."""
    epsilons: list[Fraction] | None = None
    """In place of a distribution: one for each sampling environment, or the bandit's levels."""
    schedule: Schedule | None = None
    """Scales the whole distribution over time."""

    @property
    def is_adaptive(self) -> bool:
        return self.type == ADAPTIVE

    def epsilons_at(self, num_envs: int, step: float) -> NDArray[np.float64]:
        """The epsilon of each arm: of the bandit, or else each sampling environment in order."""
        scale = schedule_value(self.schedule, 1.0, step)
        unscaled = self._ladder(num_envs)
        if self.is_adaptive:
            unscaled = [epsilon for epsilon in self._ladder(_LEVELS) for _ in range(2)]
        return np.array([min(epsilon * scale, 1.0) for epsilon in unscaled])

    def _ladder(self, levels: int) -> list[float]:
        if self.epsilons is not None:
            return self.epsilons
        if levels == 1 or self.distribution == "constant":
            return [self.base] * levels
        last = levels - 1
        if self.distribution == "geometric":
            return [self.base ** (1 + self.alpha * index / last) for index in range(levels)]
        lowest = self.base ** (1 + self.alpha)
        return [anneal(self.base, lowest, index, last) for index in range(levels)]

    def correlations(self, arms: int, plain: float) -> NDArray[np.float64]:
        """Of each arm's noise, from one step to the next. `plain` is `noise_correlation`."""
        smooth = max(plain, _BANDIT_CORRELATION) if self.is_adaptive else plain
        return np.resize([plain, smooth], arms)

    def check(self, num_envs: int) -> None:
        if self.epsilons == [] or not self.is_adaptive:
            _check_length("epsilons", self.epsilons, num_envs)

    def ineffective_keys(self, num_envs: int) -> dict[str, str]:
        if self.epsilons is not None:
            return _because(_DISTRIBUTION_KEYS, "epsilons lists the values themselves")
        if num_envs == 1 and not self.is_adaptive:
            return _because(("distribution", "alpha"), "only one environment samples")
        return {}


class ExplorationConfig(EpsilonDistribution):
    type: Literal["EpsilonGreedy", "PerWorkerEpsilonGreedy", "AdaptiveEpsilonGreedy"] = (
        "EpsilonGreedy"  # type: ignore[assignment]
    )
    """One annealed epsilon for all, one for each environment, or a bandit's for each episode."""
    initial_epsilon: Fraction = 1.0
    """`EpsilonGreedy`: epsilon at step 0."""
    final_epsilon: Fraction = 0.02
    """`EpsilonGreedy`: epsilon from `epsilon_timesteps` on."""
    epsilon_timesteps: Count = 10_000
    """`EpsilonGreedy`: steps over which epsilon falls."""
    hold: Size | list[Size] | None = None
    """The longest that a random action is held, or a list of such. Default: 1; a bandit's, 100."""
    held_share: Fraction = 1.0
    """The share of the environments that a single `hold` applies to, spread evenly."""

    def epsilons_at(self, num_envs: int, step: float) -> NDArray[np.float64]:
        if self.type != "EpsilonGreedy":
            return super().epsilons_at(num_envs, step)
        start, end = self.initial_epsilon, self.final_epsilon
        return np.array([anneal(start, end, step, self.epsilon_timesteps)] * num_envs)

    def holds(self, arms: int) -> NDArray[np.int64]:
        if isinstance(self.hold, list):
            return np.array(self.hold)
        if self.is_adaptive:
            return np.resize([1, self.hold or _BANDIT_HOLD], arms)
        counts = [math.ceil(round(index * self.held_share, 9)) for index in range(arms + 1)]
        return np.where(np.diff(counts), self.hold or 1, 1)

    def check(self, num_envs: int) -> None:
        super().check(num_envs)
        if isinstance(self.hold, list) and self.is_adaptive:
            raise ConfigError(
                "exploration_config.hold: the bandit chooses for each episode, not for each "
                "environment. Give one number."
            )
        if isinstance(self.hold, list):
            _check_length("hold", self.hold, num_envs)

    def ineffective_keys(self, num_envs: int) -> dict[str, str]:
        of_type = f"the type is {self.type}"
        if self.type == "EpsilonGreedy":
            keys = _because((*_DISTRIBUTION_KEYS, "epsilons", "schedule"), of_type)
        else:
            keys = _because(_ANNEALING_KEYS, of_type) | super().ineffective_keys(num_envs)
        if self.is_adaptive:
            keys |= _because(("held_share",), "the bandit learns it")
        elif not isinstance(self.hold, int):
            keys |= _because(("held_share",), "hold is not a single number")
        return keys


def _check_length(key: str, values: list[float] | list[int] | None, num_envs: int) -> None:
    if values is not None and len(values) != num_envs:
        raise ConfigError(
            f"exploration_config.{key}: has {len(values)} values for {num_envs} sampling "
            "environments."
        )


def _because(names: tuple[str, ...], reason: str) -> dict[str, str]:
    return {f"exploration_config.{name}": reason for name in names}
