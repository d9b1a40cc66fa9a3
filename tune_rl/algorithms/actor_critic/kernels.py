"""The update loop of the actor-critic algorithms. `losses.py` is the definition.

`head` is the layer that gives logits or means; the last layer gives the value. A Gaussian policy
keeps its log deviations at `log_std_start` in the parameters; for a categorical one that is -1.
Each `*_deltas` kernel takes a head's outputs for a minibatch, whose row numbers in `batch` are
`rows`. It writes the loss's gradient for them into `deltas`, and adds its `STATS` to `sums`.
"""

import math
from typing import NamedTuple

import numpy as np

from tune_rl.nn.compiled.acting import HALF_LOG_TWO_PI, row_argmax
from tune_rl.nn.compiled.checks import check_actions, check_lengths, check_width
from tune_rl.nn.compiled.jit import Array, Floats, Integers, kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp, adam_step, backward, forward, layer_view

STATS = ("total_loss", "policy_loss", "vf_loss", "entropy", "kl", "grad_gnorm", "clip_fraction")
TOTAL_LOSS, POLICY_LOSS, VF_LOSS, ENTROPY, KL, GRAD_NORM, CLIP_FRACTION = range(len(STATS))


class Rollouts(NamedTuple):
    obs: Floats  # [rows, inputs]
    actions: Floats  # [rows, size]; a categorical action is one column
    action_logp: Floats
    action_dist_inputs: Floats  # log probabilities, or means and then log deviations
    advantages: Floats
    value_targets: Floats
    vf_preds: Floats


class LossTerms(NamedTuple):
    clipped: bool  # PPO's surrogate, rather than the plain policy gradient
    clip: float
    vf_clip: float
    vf_coeff: float
    entropy_coeff: float
    kl_coeff: float


@kernel
def action_dist_inputs(
    layers: Integers, params: Floats, outputs: Floats, head: int, log_std_start: int, obs: Floats
) -> Floats:
    """The logits [rows, actions], or the means and then the log deviations [rows, 2 * size]."""
    forward(layers, params, outputs, obs)
    result = layer_view(outputs, layers, head, len(obs))
    if log_std_start < 0:
        return result.copy()
    rows, size = result.shape
    with_deviations = np.empty((rows, 2 * size), np.float32)
    for row in range(rows):
        for index in range(size):
            with_deviations[row, index] = result[row, index]
            with_deviations[row, size + index] = params[log_std_start + index]
    return with_deviations


@kernel
def policy_gradient(
    logp: float, old_logp: float, advantage: float, terms: LossTerms
) -> tuple[float, float, bool]:
    """One row's policy loss, its derivative for `logp`, and whether the ratio is past the clip."""
    if not terms.clipped:
        return -logp * advantage, -advantage, False
    ratio = math.exp(logp - old_logp)
    clipped_ratio = min(max(ratio, 1 - terms.clip), 1 + terms.clip)
    # Not a comparison of the two products, which rounding could tell apart when they are equal.
    if (clipped_ratio - ratio) * advantage < 0:
        return -clipped_ratio * advantage, 0.0, True
    return -ratio * advantage, -ratio * advantage, clipped_ratio != ratio


@kernel
def categorical_deltas(
    logits: Floats, deltas: Floats, batch: Rollouts, rows: Integers, terms: LossTerms, sums: Array
) -> None:
    """`logits` and `deltas` are [minibatch, actions]."""
    count, choices = logits.shape
    probs, old_probs = np.empty(choices, np.float32), np.empty(choices, np.float32)
    old_logps = batch.action_dist_inputs
    for index in range(count):
        row = rows[index]
        max_logit = logits[index, row_argmax(logits, index)]
        total = np.float32(0)
        for action in range(choices):
            probs[action] = math.exp(logits[index, action] - max_logit)
            total += probs[action]
        log_total = max_logit + math.log(total)
        entropy = kl = 0.0
        for action in range(choices):
            probs[action] /= total
            old_probs[action] = math.exp(old_logps[row, action])
            entropy -= probs[action] * (logits[index, action] - log_total)
            kl += old_probs[action] * (old_logps[row, action] - logits[index, action] + log_total)
        taken = int(batch.actions[row, 0])
        taken_logp = logits[index, taken] - log_total
        loss, logp_grad, is_clipped = policy_gradient(
            taken_logp, batch.action_logp[row], batch.advantages[row], terms
        )
        for action in range(choices):
            logp = logits[index, action] - log_total
            deltas[index, action] = (
                logp_grad * ((action == taken) - probs[action])
                + terms.entropy_coeff * probs[action] * (logp + entropy)
                + terms.kl_coeff * (probs[action] - old_probs[action])
            ) / count
        sums[POLICY_LOSS] += loss / count
        sums[CLIP_FRACTION] += is_clipped / count
        sums[ENTROPY] += entropy / count
        sums[KL] += kl / count


@kernel
def gaussian_deltas(
    means: Floats,
    deltas: Floats,
    log_stds: Floats,
    log_std_grads: Floats,
    batch: Rollouts,
    rows: Integers,
    terms: LossTerms,
    sums: Array,
) -> None:
    """`means` and `deltas` are [minibatch, size]. `log_std_grads` [size] is filled too."""
    count, size = means.shape
    precisions = np.empty(size)
    for axis in range(size):
        precisions[axis] = math.exp(-2.0 * log_stds[axis])
        log_std_grads[axis] = -terms.entropy_coeff
        sums[ENTROPY] += log_stds[axis] + 0.5 + HALF_LOG_TWO_PI
    old = batch.action_dist_inputs
    for index in range(count):
        row = rows[index]
        logp = 0.0
        for axis in range(size):
            residual = batch.actions[row, axis] - means[index, axis]
            logp -= 0.5 * residual * residual * precisions[axis] + log_stds[axis] + HALF_LOG_TWO_PI
        loss, logp_grad, is_clipped = policy_gradient(
            logp, batch.action_logp[row], batch.advantages[row], terms
        )
        sums[POLICY_LOSS] += loss / count
        sums[CLIP_FRACTION] += is_clipped / count
        for axis in range(size):
            residual = batch.actions[row, axis] - means[index, axis]
            shift = means[index, axis] - old[row, axis]
            ratio = (math.exp(2.0 * old[row, size + axis]) + shift * shift) * precisions[axis]
            sums[KL] += (log_stds[axis] - old[row, size + axis] + (ratio - 1) / 2) / count
            deltas[index, axis] = (
                (logp_grad * residual + terms.kl_coeff * shift) * precisions[axis] / count
            )
            log_std_grads[axis] += (
                logp_grad * (residual * residual * precisions[axis] - 1)
                + terms.kl_coeff * (1 - ratio)
            ) / count


@kernel
def value_deltas(
    values: Floats, deltas: Floats, batch: Rollouts, rows: Integers, terms: LossTerms, sums: Array
) -> None:
    """`values` and `deltas` are [minibatch]."""
    for index in range(len(rows)):
        target, old = batch.value_targets[rows[index]], batch.vf_preds[rows[index]]
        error = half_grad = float(values[index] - target)
        if abs(values[index] - old) > terms.vf_clip:
            clipped_error = old + math.copysign(terms.vf_clip, values[index] - old) - target
            if abs(clipped_error) > abs(error):
                error, half_grad = clipped_error, 0.0
        deltas[index] = 2 * terms.vf_coeff * half_grad / len(rows)
        sums[VF_LOSS] += error * error / len(rows)


@kernel
def check_rollouts(batch: Rollouts, outputs: int, is_gaussian: bool) -> None:
    obs, actions, logp, dist_inputs, advantages, targets, values = batch
    lengths = len(actions), len(logp), len(dist_inputs), len(advantages), len(targets), len(values)
    check_lengths(len(obs), lengths)
    check_width(actions, outputs if is_gaussian else 1)
    check_width(dist_inputs, 2 * outputs if is_gaussian else outputs)
    if not is_gaussian:
        check_actions(actions[:, 0], outputs)


@kernel
def train_minibatches(
    net: Mlp,
    head: int,
    log_std_start: int,
    batch: Rollouts,
    minibatches: Integers,
    terms: LossTerms,
    first_step: int,
    adam: Array,
) -> Array:
    """An update for each line of `minibatches` [updates, minibatch]. Returns sums of `STATS`."""
    check_rollouts(batch, net.layers[head, OUTPUTS], log_std_start >= 0)
    sums = np.zeros(len(STATS))
    count, last = minibatches.shape[1], len(net.layers) - 1
    obs = np.empty((count, batch.obs.shape[1]), np.float32)
    outputs = layer_view(net.outputs, net.layers, head, count)
    deltas = layer_view(net.deltas, net.layers, head, count)
    for update in range(len(minibatches)):
        rows = minibatches[update]
        for index in range(count):
            for column in range(obs.shape[1]):
                obs[index, column] = batch.obs[rows[index], column]
        forward(net.layers, net.params, net.outputs, obs)
        if log_std_start < 0:
            categorical_deltas(outputs, deltas, batch, rows, terms, sums)
        else:
            log_stds, grads = net.params[log_std_start:], net.grads[log_std_start:]
            gaussian_deltas(outputs, deltas, log_stds, grads, batch, rows, terms, sums)
        value_deltas(net.outputs[last], net.deltas[last], batch, rows, terms, sums)
        backward(net, obs)
        sums[GRAD_NORM] += adam_step(net, first_step + update, adam)
    sums[TOTAL_LOSS] = (
        sums[POLICY_LOSS]
        + terms.vf_coeff * sums[VF_LOSS]
        - terms.entropy_coeff * sums[ENTROPY]
        + terms.kl_coeff * sums[KL]
    )
    return sums
