"""An epsilon for each sampling environment (Horgan et al. 2018, arXiv:1803.00933, section 4.1).

With discrete actions it is the chance of a random one; with continuous ones, the noise's deviation.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tune_rl.config.fields import Count, Fraction, NonNegative, Schedule, Section
from tune_rl.errors import ConfigError
from tune_rl.schedules import anneal, schedule_value

_ANNEALING_KEYS = ("initial_epsilon", "final_epsilon", "epsilon_timesteps")
_DISTRIBUTION_KEYS = ("distribution", "base", "alpha")


class EpsilonDistribution(Section):
    distribution: Literal["geometric", "linear", "constant"] = "geometric"
    """The spacing of the environments' epsilons, from `base` to `base ** (1 + alpha)`."""
    base: Fraction = 0.4
    """The first environment's epsilon."""
    alpha: NonNegative = 7.0
    """How far below `base` the last environment lies."""
    epsilons: list[Fraction] | None = None
    """In place of a distribution: one epsilon for each sampling environment, in worker order."""
    schedule: Schedule | None = None
    """Scales the whole distribution over time."""

    def epsilons_at(self, num_envs: int, step: float) -> NDArray[np.float64]:
        """The epsilon of each of the `num_envs` sampling environments, in worker order."""
        scale = schedule_value(self.schedule, 1.0, step)
        return np.array([min(epsilon * scale, 1.0) for epsilon in self._unscaled(num_envs)])

    def _unscaled(self, num_envs: int) -> list[float]:
        if self.epsilons is not None:
            return self.epsilons
        if num_envs == 1 or self.distribution == "constant":
            return [self.base] * num_envs
        last = num_envs - 1
        if self.distribution == "geometric":
            return [self.base ** (1 + self.alpha * index / last) for index in range(num_envs)]
        lowest = self.base ** (1 + self.alpha)
        return [anneal(self.base, lowest, index, last) for index in range(num_envs)]

    def check(self, num_envs: int) -> None:
        if self.epsilons is not None and len(self.epsilons) != num_envs:
            raise ConfigError(
                f"exploration_config.epsilons: has {len(self.epsilons)} values for "
                f"{num_envs} sampling environments."
            )

    def ineffective_keys(self, num_envs: int) -> dict[str, str]:
        if self.epsilons is not None:
            return _because(_DISTRIBUTION_KEYS, "epsilons lists the values themselves")
        if num_envs == 1:
            return _because(("distribution", "alpha"), "only one environment samples")
        return {}


class ExplorationConfig(EpsilonDistribution):
    type: Literal["EpsilonGreedy", "PerWorkerEpsilonGreedy"] = "EpsilonGreedy"
    """One annealed epsilon for all, or the distribution over the sampling environments."""
    initial_epsilon: Fraction = 1.0
    """`EpsilonGreedy`: epsilon at step 0."""
    final_epsilon: Fraction = 0.02
    """`EpsilonGreedy`: epsilon from `epsilon_timesteps` on."""
    epsilon_timesteps: Count = 10_000
    """`EpsilonGreedy`: steps over which epsilon falls."""

    def epsilons_at(self, num_envs: int, step: float) -> NDArray[np.float64]:
        if self.type != "EpsilonGreedy":
            return super().epsilons_at(num_envs, step)
        start, end = self.initial_epsilon, self.final_epsilon
        return np.array([anneal(start, end, step, self.epsilon_timesteps)] * num_envs)

    def ineffective_keys(self, num_envs: int) -> dict[str, str]:
        of_type = f"the type is {self.type}"
        if self.type == "EpsilonGreedy":
            return _because((*_DISTRIBUTION_KEYS, "epsilons", "schedule"), of_type)
        return _because(_ANNEALING_KEYS, of_type) | super().ineffective_keys(num_envs)


def _because(names: tuple[str, ...], reason: str) -> dict[str, str]:
    return {f"exploration_config.{name}": reason for name in names}
