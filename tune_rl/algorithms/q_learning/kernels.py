"""The kernels of Q-learning. `losses.py` is the definition of its update.

`head` is the layer with an output for each action. If it is not the last, the network is dueling,
and the last layer gives the state's value.
"""

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.nn.compiled.acting import ILLEGAL, row_argmax
from tune_rl.nn.compiled.checks import check_actions, check_lengths, check_mask
from tune_rl.nn.compiled.convolution import Convolutions
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp, adam_step, backward, forward, layer_view
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.epsilon_greedy import epsilon_greedy

# obs [rows, inputs], actions, rewards, new_obs [rows, inputs], terminateds, n_steps, and actions
# that are illegal after the step. A plain tuple, because a kernel is slow to recognise a named one.
Transitions = tuple[Floats, Integers, Floats, Floats, Flags, Floats, Flags]
# The mean, lowest and highest Q-value of the actions taken, and the mean absolute TD error.
Summary = tuple[float, float, float, float]


@kernel
def q_values(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    head: int,
    obs: Floats,
) -> Floats:
    """From `obs` [rows, inputs], Q-values [rows, actions]."""
    forward(layers, convolutions, params, outputs, obs)
    values = layer_view(outputs, layers, head, len(obs)).copy()
    rows, choices = values.shape
    if head < len(layers) - 1:
        for row in range(rows):
            total = np.float32(0)
            for action in range(choices):
                total += values[row, action]
            shift = outputs[len(layers) - 1, row] - total / np.float32(choices)
            for action in range(choices):
                values[row, action] += shift
    return values


@kernel
def explore(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    head: int,
    obs: Floats,
    epsilons: Array,
    rng: Rng,
) -> Integers:
    """Both steps in one call, since a call from Python costs more than either."""
    return epsilon_greedy(q_values(layers, convolutions, params, outputs, head, obs), epsilons, rng)


@kernel
def masked(values: Floats, illegal: Flags) -> Floats:
    result = values.copy()
    for row in range(values.shape[0]):
        for action in range(values.shape[1]):
            if illegal[row, action]:
                result[row, action] = ILLEGAL
    return result


@kernel
def td_errors(
    net: Mlp,
    target_params: Floats,
    head: int,
    batch: Transitions,
    gamma: float,
    double_q: bool,
) -> tuple[Floats, Summary]:
    """Each row's Q-value less its target, and a summary. Leaves `obs` forwarded."""
    obs, actions, rewards, new_obs, terminateds, n_steps, illegal = batch
    lengths = len(actions), len(rewards), len(new_obs), len(terminateds), len(n_steps)
    check_lengths(len(obs), lengths)
    check_actions(actions, net.layers[head, OUTPUTS])
    check_mask(illegal, len(obs), net.layers[head, OUTPUTS])
    next_values = q_values(net.layers, net.convolutions, target_params, net.outputs, head, new_obs)
    selector = next_values
    if double_q:
        selector = q_values(net.layers, net.convolutions, net.params, net.outputs, head, new_obs)
    if len(illegal):
        selector = masked(selector, illegal)
    values = q_values(net.layers, net.convolutions, net.params, net.outputs, head, obs)
    errors = np.empty(len(obs), np.float32)
    total = total_error = 0.0
    lowest, highest = np.inf, -np.inf
    for row in range(len(obs)):
        discount = 0.0 if terminateds[row] else gamma ** int(n_steps[row])
        target = rewards[row] + discount * next_values[row, row_argmax(selector, row)]
        taken = values[row, actions[row]]
        errors[row] = taken - target
        total, total_error = total + taken, total_error + abs(errors[row])
        lowest, highest = min(lowest, taken), max(highest, taken)
    return errors, (total / len(obs), lowest, highest, total_error / len(obs))


@kernel
def huber_deltas(net: Mlp, head: int, actions: Integers, errors: Floats, weights: Floats) -> float:
    """Set the heads' deltas for the weighted mean Huber loss of `errors`, and return that loss."""
    check_lengths(len(errors), (len(weights),))
    deltas = layer_view(net.deltas, net.layers, head, len(errors))
    rows, choices = deltas.shape
    last = len(net.layers) - 1
    loss = 0.0
    for row in range(rows):
        clipped_error = min(max(errors[row], -1.0), 1.0)
        loss += weights[row] * clipped_error * (errors[row] - clipped_error / 2)
        delta = weights[row] * clipped_error / rows
        for action in range(choices):
            deltas[row, action] = -delta / choices if head < last else 0.0
        deltas[row, actions[row]] += delta
        if head < last:
            net.deltas[last, row] = delta
    return loss / len(errors)


@kernel
def q_update(
    net: Mlp,
    target_params: Floats,
    head: int,
    batch: Transitions,
    weights: Floats,
    gamma: float,
    double_q: bool,
    step: int,
    adam: Array,
) -> tuple[Floats, float, Summary, float]:
    """One update. Returns the TD errors, the loss, a summary and the gradient's norm."""
    errors, summary = td_errors(net, target_params, head, batch, gamma, double_q)
    loss = huber_deltas(net, head, batch[1], errors, weights)
    backward(net, batch[0])
    return errors, loss, summary, adam_step(net, step, adam)
