"""The kernels of Q-learning. `losses.py` is the definition of its update.

`head` is the layer with an output for each action. If it is not the last, the network is dueling,
and the last layer gives the state's value.
"""

import math

import numpy as np

from tune_rl.nn.compiled.acting import ILLEGAL, row_argmax
from tune_rl.nn.compiled.checks import check_actions, check_lengths, check_mask
from tune_rl.nn.compiled.jit import Array, Flags, Floats, Integers, kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp, adam_step, backward, forward, layer_view
from tune_rl.nn.compiled.random import Rng, uniform
from tune_rl.policies.epsilon_policy import ARM

HELD, REPEATS = 0, 1  # beside `ARM`, the columns of what exploration remembers

# obs [rows, inputs], actions, rewards, new_obs [rows, inputs], terminateds, n_steps, and actions
# that are illegal after the step. A plain tuple, because a kernel is slow to recognise a named one.
Transitions = tuple[Floats, Integers, Floats, Floats, Flags, Floats, Flags]
# The mean, lowest and highest Q-value of the actions taken, and the mean absolute TD error.
Summary = tuple[float, float, float, float]


@kernel
def random_legal(q_values: Floats, row: int, rng: Rng) -> int:
    chosen = legal = 0
    for action in range(q_values.shape[1]):
        if q_values[row, action] != ILLEGAL:
            legal += 1
            if uniform(rng) * legal < 1.0:  # reservoir sampling
                chosen = action
    return chosen


@kernel
def epsilon_greedy(q_values: Floats, epsilons: Array, rng: Rng) -> Integers:
    """For each row, a uniform legal action with that row's probability, or else the best."""
    rows = len(q_values)
    check_lengths(rows, (len(epsilons),))
    actions = np.empty(rows, np.int64)
    for row in range(rows):
        actions[row] = row_argmax(q_values, row)
        if uniform(rng) < epsilons[row]:
            actions[row] = random_legal(q_values, row, rng)
    return actions


@kernel
def hold_length(longest: int, rng: Rng) -> int:
    """Draws n steps with a chance in proportion to 1 / n², and at most `longest`."""
    left, steps = uniform(rng) * math.pi**2 / 6 - 1, 1
    while left >= 0 and steps < longest:
        steps += 1
        left -= 1 / (steps * steps)
    return steps


@kernel
def held_epsilon_greedy(
    q_values: Floats, memory: Array, epsilons: Array, holds: Integers, rng: Rng
) -> Integers:
    """A random action is repeated while it is legal (Dabney et al. 2020, arXiv:2006.01782).

    A row of `memory` has the held action, how often it is still to come, and the arm, which indexes
    `epsilons` and `holds`.
    """
    check_lengths(len(q_values), (len(memory),))
    check_lengths(len(epsilons), (len(holds),))
    actions = np.empty(len(q_values), np.int64)
    for row in range(len(q_values)):
        arm = int(memory[row, ARM])
        if memory[row, REPEATS] > 0 and q_values[row, int(memory[row, HELD])] != ILLEGAL:
            actions[row] = int(memory[row, HELD])
            memory[row, REPEATS] -= 1
        elif uniform(rng) < epsilons[arm]:
            actions[row] = random_legal(q_values, row, rng)
            memory[row, HELD], memory[row, REPEATS] = actions[row], hold_length(holds[arm], rng) - 1
        else:
            actions[row], memory[row, REPEATS] = row_argmax(q_values, row), 0
    return actions


@kernel
def q_values(layers: Integers, params: Floats, outputs: Floats, head: int, obs: Floats) -> Floats:
    """From `obs` [rows, inputs], Q-values [rows, actions]."""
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
    next_values = q_values(net.layers, target_params, net.outputs, head, new_obs)
    selector = next_values
    if double_q:
        selector = q_values(net.layers, net.params, net.outputs, head, new_obs)
    if len(illegal):
        selector = masked(selector, illegal)
    values = q_values(net.layers, net.params, net.outputs, head, obs)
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
