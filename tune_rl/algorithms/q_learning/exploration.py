"""Epsilon for each sampling environment (Horgan et al. 2018, arXiv:1803.00933, section 4.1)."""

import numpy as np
from numpy.typing import NDArray

from tune_rl.algorithms.q_learning.config import ExplorationConfig
from tune_rl.schedules import anneal, schedule_value


def epsilons_at(config: ExplorationConfig, num_envs: int, step: float) -> NDArray[np.float64]:
    """The epsilon of each of the `num_envs` sampling environments, in worker order."""
    if config.type == "EpsilonGreedy":
        start, end = config.initial_epsilon, config.final_epsilon
        return np.array([anneal(start, end, step, config.epsilon_timesteps)] * num_envs)
    scale = schedule_value(config.schedule, 1.0, step)
    return np.array([min(epsilon * scale, 1.0) for epsilon in _distribution(config, num_envs)])


def _distribution(config: ExplorationConfig, num_envs: int) -> list[float]:
    if config.epsilons is not None:
        return config.epsilons
    if num_envs == 1 or config.distribution == "constant":
        return [config.base] * num_envs
    last = num_envs - 1
    if config.distribution == "geometric":
        return [config.base ** (1 + config.alpha * index / last) for index in range(num_envs)]
    lowest = config.base ** (1 + config.alpha)
    return [anneal(config.base, lowest, index, last) for index in range(num_envs)]
