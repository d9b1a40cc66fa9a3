"""Q-values, TD errors and the update of DQN and Ape-X. `policies.losses` is the definition."""

import numpy as np

from tune_rl.nn.compiled.acting import best_column, epsilon_greedy
from tune_rl.nn.compiled.jit import Array, Flags, Floats, Integers, kernel
from tune_rl.nn.compiled.mlp import Mlp, adam_step, backward, forward, layer_view
from tune_rl.nn.compiled.random import Rng

# `head` is the layer with an output for each action. If it is not the last, the network is
# dueling, and the last layer gives the state's value.


@kernel
def q_values(layers: Integers, params: Floats, outputs: Floats, head: int, obs: Floats) -> Floats:
    forward(layers, params, outputs, obs)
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
    params: Floats,
    outputs: Floats,
    head: int,
    obs: Floats,
    epsilons: Array,
    rng: Rng,
) -> Integers:
    """Both steps in one call, since a call from Python costs more than either."""
    return epsilon_greedy(q_values(layers, params, outputs, head, obs), epsilons, rng)


@kernel
def td_errors(
    net: Mlp,
    target_params: Floats,
    head: int,
    batch: tuple[Floats, Integers, Floats, Floats, Flags, Floats],
    gamma: float,
    double_q: bool,
) -> tuple[Floats, float]:
    """Each row's Q-value less its target, and the mean Q-value. Leaves `obs` forwarded."""
    obs, actions, rewards, new_obs, terminateds, n_steps = batch
    next_values = q_values(net.layers, target_params, net.outputs, head, new_obs)
    chooser = next_values
    if double_q:
        chooser = q_values(net.layers, net.params, net.outputs, head, new_obs)
    values = q_values(net.layers, net.params, net.outputs, head, obs)
    errors = np.empty(len(obs), np.float32)
    total = 0.0
    for row in range(len(obs)):
        discount = 0.0 if terminateds[row] else gamma ** int(n_steps[row])
        target = rewards[row] + discount * next_values[row, best_column(chooser, row)]
        errors[row] = values[row, actions[row]] - target
        total += values[row, actions[row]]
    return errors, total / len(obs)


@kernel
def huber_deltas(net: Mlp, head: int, actions: Integers, errors: Floats, weights: Floats) -> float:
    """Set the heads' deltas for the weighted mean Huber loss of `errors`, and return that loss."""
    deltas = layer_view(net.deltas, net.layers, head, len(errors))
    rows, choices = deltas.shape
    last = len(net.layers) - 1
    loss = 0.0
    for row in range(rows):
        slope = min(max(errors[row], -1.0), 1.0)
        loss += weights[row] * slope * (errors[row] - slope / 2)
        delta = weights[row] * slope / rows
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
    batch: tuple[Floats, Integers, Floats, Floats, Flags, Floats],
    weights: Floats,
    gamma: float,
    double_q: bool,
    step: int,
    adam: Array,
) -> tuple[Floats, float, float, float]:
    """One update. Returns the TD errors, the loss, the mean Q-value and the gradient's norm."""
    errors, mean_q = td_errors(net, target_params, head, batch, gamma, double_q)
    loss = huber_deltas(net, head, batch[1], errors, weights)
    backward(net, batch[0])
    return errors, loss, mean_q, adam_step(net, step, adam)
