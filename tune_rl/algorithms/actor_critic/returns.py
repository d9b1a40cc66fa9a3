"""Advantages and value targets. Every array is [rows], in trajectory order.

`ends[t]` is true where row t + 1 does not continue row t: at the end of an episode, and where a
fragment cuts one. `next_values[t]` is the value of row t's own next observation, and 0 only if
the episode terminated there, so a time limit and a cut both bootstrap.
"""

import numpy as np

from tune_rl.arrays import Flags, Floats
from tune_rl.nn.compiled.checks import check_lengths
from tune_rl.nn.compiled.jit import kernel


@kernel
def generalized_advantages(
    rewards: Floats, values: Floats, next_values: Floats, ends: Flags, gamma: float, lambda_: float
) -> Floats:
    """GAE (Schulman et al. 2016, arXiv:1506.02438, equation 16)."""
    check_lengths(len(rewards), (len(values), len(next_values), len(ends)))
    advantages = np.empty(len(rewards), np.float32)
    advantage = 0.0
    for row in range(len(rewards) - 1, -1, -1):
        carried = 0.0 if ends[row] else gamma * lambda_ * advantage
        advantage = rewards[row] + gamma * next_values[row] - values[row] + carried
        advantages[row] = advantage
    return advantages


@kernel
def vtrace(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    rhos: Floats,
    ends: Flags,
    gamma: float,
    lambda_: float,
    clip_rho: float,
    clip_pg_rho: float,
) -> tuple[Floats, Floats]:
    """Value targets and advantages of V-trace (Espeholt et al. 2018, arXiv:1802.01561, 4.1).

    `rhos` are the learner's action probabilities over those of the policy that acted.
    """
    check_lengths(len(rewards), (len(values), len(next_values), len(rhos), len(ends)))
    targets = np.empty(len(rewards), np.float32)
    advantages = np.empty(len(rewards), np.float32)
    correction = 0.0  # the next row's target less its value
    for row in range(len(rewards) - 1, -1, -1):
        carried = 0.0 if ends[row] else gamma * correction
        td_error = rewards[row] + gamma * next_values[row] - values[row]
        advantages[row] = min(rhos[row], clip_pg_rho) * (td_error + carried)
        correction = min(rhos[row], clip_rho) * td_error + lambda_ * min(rhos[row], 1.0) * carried
        targets[row] = values[row] + correction
    return targets, advantages


@kernel
def explained_variance(values: Floats, targets: Floats) -> float:
    """The share of the targets' variance that the values predict; 0 if the targets do not vary.

    The floor of -1 keeps one batch from swamping an iteration's mean.
    """
    check_lengths(len(values), (len(targets),))
    mean_target = mean_error = variance = unexplained = 0.0
    for row in range(len(values)):
        mean_target += targets[row]
        mean_error += targets[row] - values[row]
    mean_target, mean_error = mean_target / len(values), mean_error / len(values)
    for row in range(len(values)):
        variance += (targets[row] - mean_target) ** 2
        unexplained += (targets[row] - values[row] - mean_error) ** 2
    return max(1 - unexplained / variance, -1.0) if variance > 1e-12 else 0.0
