"""Returns and advantages over rows in trajectory order.

`ends[t]` is true where row t + 1 does not continue row t: at the end of an episode, and where a
fragment cuts one. `next_values[t]` is the value of row t's own next observation, and 0 only if
the episode terminated there, so a time limit and a cut both bootstrap.
"""

import numpy as np

from tune_rl.nn.compiled.jit import Array, Flags, Floats, Integers, kernel


@kernel
def trajectory_ends(streams: Integers, terminateds: Flags, truncateds: Flags) -> Flags:
    ends = np.empty(len(streams), np.bool_)
    for row in range(len(streams)):
        cut = row + 1 == len(streams) or streams[row + 1] != streams[row]
        ends[row] = cut or terminateds[row] or truncateds[row]
    return ends


@kernel
def n_step_returns(
    rewards: Floats, ends: Flags, gamma: float, n_step: int
) -> tuple[Floats, Floats, Integers]:
    """For each row: the discounted sum of up to `n_step` rewards, their count, and the last row."""
    sums = np.empty(len(rewards), np.float32)
    counts = np.empty(len(rewards), np.float32)
    lasts = np.empty(len(rewards), np.int64)
    for row in range(len(rewards)):
        last, total, discount = row, float(rewards[row]), 1.0
        while last - row + 1 < n_step and not ends[last]:
            last += 1
            discount *= gamma
            total += discount * rewards[last]
        sums[row], counts[row], lasts[row] = total, last - row + 1, last
    return sums, counts, lasts


@kernel
def generalized_advantages(
    rewards: Floats, values: Floats, next_values: Floats, ends: Flags, gamma: float, trace: float
) -> Floats:
    """GAE (Schulman et al. 2016, arXiv:1506.02438, equation 16), with lambda = `trace`."""
    advantages = np.empty(len(rewards), np.float32)
    advantage = 0.0
    for row in range(len(rewards) - 1, -1, -1):
        later = 0.0 if ends[row] else gamma * trace * advantage
        advantage = rewards[row] + gamma * next_values[row] - values[row] + later
        advantages[row] = advantage
    return advantages


@kernel
def vtrace(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    ratios: Floats,
    ends: Flags,
    gamma: float,
    trace: float,
    max_ratio: float,
    max_policy_ratio: float,
) -> tuple[Floats, Floats]:
    """Value targets and advantages of V-trace (Espeholt et al. 2018, arXiv:1802.01561, 4.1).

    `ratios` are the learner's action probabilities over those of the policy that acted.
    """
    targets = np.empty(len(rewards), np.float32)
    advantages = np.empty(len(rewards), np.float32)
    correction = 0.0  # the next row's target less its value
    for row in range(len(rewards) - 1, -1, -1):
        later = 0.0 if ends[row] else gamma * correction
        td_error = rewards[row] + gamma * next_values[row] - values[row]
        advantages[row] = min(ratios[row], max_policy_ratio) * (td_error + later)
        correction = min(ratios[row], max_ratio) * td_error + trace * min(ratios[row], 1.0) * later
        targets[row] = values[row] + correction
    return targets, advantages


@kernel
def running_returns(rewards: Floats, dones: Flags, gamma: float, carried: float) -> Array:
    """The discounted sum of the episode's rewards so far, at each row of one stream."""
    returns = np.empty(len(rewards), np.float64)
    for row in range(len(rewards)):
        returns[row] = gamma * carried + rewards[row]
        carried = 0.0 if dones[row] else returns[row]
    return returns
