"""The kernels of SAC and TD3. `losses.py` is the definition of their updates.

Actions lie in [-1, 1], and `noise` is standard normal; both are [rows, size]. The critics are one
network that reads an observation and an action side by side. `heads` holds each one's last layer.
"""

import math

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.nn.compiled.acting import HALF_LOG_TWO_PI, correlated_normals
from tune_rl.nn.compiled.checks import check_lengths, check_width
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import (
    CONVOLUTION,
    INPUTS,
    SOURCE,
    Mlp,
    adam_step,
    backward,
    f32,
    forward,
    input_gradients,
    last_outputs,
    layer_view,
    tanh,
)
from tune_rl.nn.compiled.random import Rng, uniform
from tune_rl.nn.compiled.vectors import LANES, load, store

LOWEST_LOG_STD, HIGHEST_LOG_STD = -20.0, 2.0

# obs [rows, inputs], actions, rewards, new_obs [rows, inputs], terminateds and n_steps.
Transitions = tuple[Floats, Floats, Floats, Floats, Flags, Floats]


@kernel
def normals(rng: Rng, rows: int, size: int) -> Array:
    """Two arrays [rows, size], from Marsaglia's polar method, which makes its numbers in pairs."""
    drawn = np.empty((2, rows, size))
    for row in range(rows):
        for index in range(size):
            first = second = square = 0.0
            while not 0 < square < 1:
                first, second = 2 * uniform(rng) - 1, 2 * uniform(rng) - 1
                square = first * first + second * second
            scale = math.sqrt(-2 * math.log(square) / square)
            drawn[0, row, index], drawn[1, row, index] = scale * first, scale * second
    return drawn


@kernel
def uniform_actions(noise: Array) -> Floats:
    """Through the normal's distribution function, so that they are as correlated as the noise."""
    actions = np.empty(noise.shape, np.float32)
    for row in range(noise.shape[0]):
        for index in range(noise.shape[1]):
            actions[row, index] = math.erf(noise[row, index] / math.sqrt(2))
    return actions


@kernel
def squashed_gaussian(outputs: Floats, noise: Array) -> tuple[Floats, Floats]:
    """From means and then log deviations, a sample's tanh and each row's log-probability."""
    rows, size = noise.shape
    check_lengths(len(outputs), (rows,))
    check_width(outputs, 2 * size)
    actions, log_probs = np.empty((rows, size), np.float32), np.zeros(rows, np.float32)
    for row in range(rows):
        for index in range(size):
            z_score = f32(noise[row, index])
            log_std = min(
                max(outputs[row, size + index], f32(LOWEST_LOG_STD)), f32(HIGHEST_LOG_STD)
            )
            sample = outputs[row, index] + np.exp(log_std) * z_score
            action = actions[row, index] = tanh(sample)
            # log(1 - tanh²), in a form that stays exact where tanh rounds to 1.
            log_jacobian = 2 * (np.log(f32(1) + abs(action)) - abs(sample))
            log_probs[row] -= 0.5 * z_score * z_score + log_std + HALF_LOG_TWO_PI + log_jacobian
    return actions, log_probs


@kernel
def noise_by_arm(memory: Array, correlations: Array, rng: Rng) -> Array:
    """Moves each row's noise one step on, and returns it without the arm in the last column.

    A single correlation is for all rows, whatever their arms.
    """
    noise = memory[:, :-1].copy()
    for row in range(len(noise)):
        arm = int(memory[row, -1]) if len(correlations) > 1 else 0
        correlated_normals(noise[row : row + 1], correlations[arm], rng)
        for index in range(noise.shape[1]):
            memory[row, index] = noise[row, index]
    return noise


@kernel
def noisy_actions(outputs: Floats, noise: Array, scales: Array, limit: float) -> Floats:
    """The outputs' tanh, plus noise of each row's scale and at most `limit`, within the bounds."""
    rows, size = noise.shape
    check_lengths(len(outputs), (rows, len(scales)))
    check_width(outputs, size)
    actions = np.empty((rows, size), np.float32)
    for row in range(rows):
        for index in range(size):
            shift = min(max(scales[row] * noise[row, index], -limit), limit)
            actions[row, index] = min(max(tanh(outputs[row, index]) + shift, -1.0), 1.0)
    return actions


@kernel
def side_by_side(obs: Floats, actions: Floats) -> Floats:
    rows, width = obs.shape
    check_lengths(rows, (len(actions),))
    inputs = np.empty((rows, width + actions.shape[1]), np.float32)
    for row in range(rows):
        for column in range(width):
            inputs[row, column] = obs[row, column]
        for index in range(actions.shape[1]):
            inputs[row, width + index] = actions[row, index]
    return inputs


@kernel
def lowest_head(outputs: Floats, heads: Integers, row: int) -> int:
    return heads[-1] if outputs[heads[-1], row] < outputs[heads[0], row] else heads[0]  # type: ignore[no-any-return]


@kernel
def td_targets(
    critics: Mlp,
    target_params: Floats,
    heads: Integers,
    batch: Transitions,
    next_actions: Floats,
    penalties: Floats,
    gamma: float,
) -> Floats:
    """Rewards, plus the lowest critic's discounted value less each row's penalty."""
    obs, _, rewards, new_obs, terminateds, n_steps = batch
    check_lengths(len(obs), (len(rewards), len(new_obs), len(terminateds), len(n_steps)))
    forward(
        critics.layers,
        critics.convolutions,
        target_params,
        critics.outputs,
        side_by_side(new_obs, next_actions),
    )
    targets = np.empty(len(obs), np.float32)
    for row in range(len(obs)):
        value = critics.outputs[lowest_head(critics.outputs, heads, row), row] - penalties[row]
        discount = 0.0 if terminateds[row] else gamma ** int(n_steps[row])
        targets[row] = rewards[row] + discount * value
    return targets


@kernel
def critic_loss(
    critics: Mlp, heads: Integers, inputs: Floats, targets: Floats, weights: Floats
) -> tuple[Floats, float, float, float, float, float]:
    """Sets the heads' deltas.

    Returns each row's absolute TD error and their mean, the loss, and the mean, lowest and highest
    Q-value.
    """
    rows = len(inputs)
    check_lengths(rows, (len(targets), len(weights)))
    forward(critics.layers, critics.convolutions, critics.params, critics.outputs, inputs)
    errors = np.zeros(rows, np.float32)
    total_error = loss = total_q = 0.0
    min_q, max_q = np.inf, -np.inf
    for head in heads:
        for row in range(rows):
            value = critics.outputs[head, row]
            error = value - targets[row]
            critics.deltas[head, row] = weights[row] * error / rows
            loss += weights[row] * error * error / 2
            errors[row] += abs(error) / len(heads)
            total_error += abs(error)
            total_q, min_q, max_q = total_q + value, min(min_q, value), max(max_q, value)
    count = rows * len(heads)
    return errors, total_error / count, loss / rows, total_q / count, min_q, max_q


@kernel
def critic_update(
    critics: Mlp,
    target_params: Floats,
    heads: Integers,
    batch: Transitions,
    next_actions: Floats,
    penalties: Floats,
    weights: Floats,
    gamma: float,
    step: int,
    adam: Array,
) -> tuple[tuple[Floats, float, float, float, float, float], float]:
    """One update. Returns what `critic_loss` does, and the gradient's norm."""
    targets = td_targets(critics, target_params, heads, batch, next_actions, penalties, gamma)
    inputs = side_by_side(batch[0], batch[1])
    stats = critic_loss(critics, heads, inputs, targets, weights)
    backward(critics, inputs)
    return stats, adam_step(critics, step, adam)


@kernel
def one_critic(critics: Mlp, first: int, head: int) -> Mlp:
    """The dense layers from `first` to `head`, as a network on the same arrays."""
    layers, _, params, grads, moments, outputs, deltas = critics
    own = layers[first : head + 1].copy()
    own[0, SOURCE] = -1
    for layer in range(1, len(own)):
        own[layer, SOURCE] -= first
    return Mlp(own, None, params, grads, moments, outputs[first:], deltas[first:])


@kernel
def keep_rows(net: Mlp, kept: Integers, rows: int) -> None:
    """Make it as if `forward` had been given only these of its `rows`, which are in order.

    The last layer is left as it is: it is linear, so the way back does not read it.
    """
    for layer in range(len(net.layers) - 1):
        outputs = layer_view(net.outputs, net.layers, layer, rows)
        whole = outputs.shape[1] // LANES * LANES
        for place in range(len(kept)):
            row = kept[place]
            for column in range(0, whole, LANES):
                store(outputs, place, column, load(outputs, row, column))
            for column in range(whole, outputs.shape[1]):
                outputs[place, column] = outputs[row, column]


@kernel
def action_gradients(
    critics: Mlp, heads: Integers, obs: Floats, actions: Floats
) -> tuple[float, Floats]:
    """Minus the mean of the lowest critic's value, and its gradient for the actions.

    Each row goes back through that critic alone, which halves the work.
    """
    rows, size = actions.shape
    layers = critics.layers[: heads[-1] + 1]
    forward(
        layers, critics.convolutions, critics.params, critics.outputs, side_by_side(obs, actions)
    )
    gradients, own = np.empty((rows, size), np.float32), np.empty(rows, np.int64)
    loss, first = 0.0, 0
    while layers[first, CONVOLUTION] >= 0:  # which the critics share, and the action passes by
        first += 1
    width = layers[first, INPUTS] - size
    for head in heads:
        count = 0
        for row in range(rows):
            if lowest_head(critics.outputs, heads, row) == head:
                loss -= critics.outputs[head, row] / rows
                critics.deltas[head, count], own[count] = -1 / rows, row
                count += 1
        critic, first = one_critic(critics, first, head), head + 1
        if count:
            keep_rows(critic, own[:count], rows)
            found = input_gradients(critic, count)
            for place in range(count):
                for index in range(size):
                    gradients[own[place], index] = found[place, width + index]
    return loss, gradients


@kernel
def sac_actor_update(
    actor: Mlp,
    critics: Mlp,
    heads: Integers,
    obs: Floats,
    noise: Array,
    alpha: float,
    step: int,
    adam: Array,
) -> tuple[float, float, float]:
    """One update. Returns the loss, the gradient's norm and the entropy."""
    outputs = last_outputs(actor.layers, actor.convolutions, actor.params, actor.outputs, obs)
    actions, log_probs = squashed_gaussian(outputs, noise)
    loss, gradients = action_gradients(critics, heads, obs, actions)
    rows, size = actions.shape
    deltas = layer_view(actor.deltas, actor.layers, len(actor.layers) - 1, rows)
    entropy = 0.0
    for row in range(rows):
        entropy -= log_probs[row] / rows
        for index in range(size):
            action, log_std = actions[row, index], outputs[row, size + index]
            # The tanh correction's derivative for the sample is twice the action.
            delta = gradients[row, index] * (1 - action * action) + 2 * action * alpha / rows
            deltas[row, index], deltas[row, size + index] = delta, 0.0
            if LOWEST_LOG_STD <= log_std <= HIGHEST_LOG_STD:
                deltas[row, size + index] = (
                    delta * np.exp(log_std) * noise[row, index] - alpha / rows
                )
    backward(actor, obs)
    return loss - alpha * entropy, adam_step(actor, step, adam), entropy


@kernel
def td3_actor_update(
    actor: Mlp, critics: Mlp, heads: Integers, obs: Floats, penalty: float, step: int, adam: Array
) -> tuple[float, float]:
    """One update, against the first critic alone. Returns the loss and the gradient's norm."""
    outputs = last_outputs(actor.layers, actor.convolutions, actor.params, actor.outputs, obs)
    rows, size = outputs.shape
    actions = noisy_actions(outputs, np.zeros((rows, size)), np.zeros(rows), 0.0)
    loss, gradients = action_gradients(critics, heads[:1], obs, actions)
    deltas = layer_view(actor.deltas, actor.layers, len(actor.layers) - 1, rows)
    for row in range(rows):
        for index in range(size):
            deltas[row, index] = gradients[row, index] * (1 - actions[row, index] ** 2)
            deltas[row, index] += penalty * outputs[row, index] / rows
            loss += penalty * outputs[row, index] ** 2 / (2 * rows)
    backward(actor, obs)
    return loss, adam_step(actor, step, adam)
