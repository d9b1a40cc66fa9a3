"""PQN's targets, and its update loop. `losses.py` is the definition of the update."""

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.nn.compiled.checks import check_actions, check_lengths
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp, adam_step, backward, forward, layer_view

STATS = ("total_loss", "mean_q", "min_q", "max_q", "mean_td_error", "grad_gnorm")
TOTAL_LOSS, MEAN_Q, MIN_Q, MAX_Q, MEAN_TD_ERROR, GRAD_NORM = range(len(STATS))


@kernel
def lambda_returns(
    rewards: Floats, next_values: Floats, ends: Flags, gamma: float, lambda_: float
) -> Floats:
    """Peng's Q(λ). Every array is [rows], in trajectory order.

    `next_values[t]` is the highest Q-value after row t, and 0 if the episode terminated there.
    `ends[t]` is true where row t + 1 does not continue row t.
    """
    check_lengths(len(rewards), (len(next_values), len(ends)))
    returns = np.empty(len(rewards), np.float32)
    later = 0.0  # the next row's return
    for row in range(len(rewards) - 1, -1, -1):
        following = float(next_values[row])
        if not ends[row]:
            following += lambda_ * (later - following)
        later = rewards[row] + gamma * following
        returns[row] = later
    return returns


@kernel
def train_minibatches(
    net: Mlp,
    obs: Floats,
    actions: Integers,
    targets: Floats,
    minibatches: Integers,
    first_step: int,
    adam: Array,
) -> Array:
    """An update for each line of `minibatches` [updates, minibatch]. Returns sums of `STATS`."""
    count, last = minibatches.shape[1], len(net.layers) - 1
    check_lengths(len(obs), (len(actions), len(targets)))
    check_actions(actions, net.layers[last, OUTPUTS])
    sums, inputs = np.zeros(len(STATS)), np.empty((count, obs.shape[1]), np.float32)
    values = layer_view(net.outputs, net.layers, last, count)
    deltas = layer_view(net.deltas, net.layers, last, count)
    for update in range(len(minibatches)):
        rows = minibatches[update]
        for index in range(count):
            row = rows[index]
            for column in range(obs.shape[1]):
                inputs[index, column] = obs[row, column]
        forward(net.layers, net.convolutions, net.params, net.outputs, inputs)
        deltas.fill(0)
        lowest, highest = np.inf, -np.inf
        for index in range(count):
            action = actions[rows[index]]
            taken = values[index, action]
            error = taken - targets[rows[index]]
            lowest, highest = min(lowest, taken), max(highest, taken)
            deltas[index, action] = error / count
            sums[TOTAL_LOSS] += error * error / (2 * count)
            sums[MEAN_Q] += taken / count
            sums[MEAN_TD_ERROR] += abs(error) / count
        sums[MIN_Q] += lowest
        sums[MAX_Q] += highest
        backward(net, inputs)
        sums[GRAD_NORM] += adam_step(net, first_step + update, adam)
    return sums
