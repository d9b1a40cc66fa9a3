"""The update loop of the actor-critic algorithms. `losses.py` is the definition.

`head` is the layer that gives logits or means; the last layer gives the value. A Gaussian policy
keeps its log deviations at `log_std_start` in the parameters; for a categorical one that is -1.
Each `*_deltas` kernel takes a head's outputs for a minibatch, whose row numbers in `batch` are
`rows`. It writes the loss's gradient for them into `deltas`, and adds its `STATS` to `sums`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tune_rl.arrays import Array, Flags, Floats, Integers
from tune_rl.nn.compiled.acting import HALF_LOG_TWO_PI, ILLEGAL
from tune_rl.nn.compiled.checks import check_actions, check_lengths, check_mask, check_width
from tune_rl.nn.compiled.convolution import Convolutions
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import OUTPUTS, Mlp, adam_step, backward, forward, layer_view

STATS = ("total_loss", "policy_loss", "vf_loss", "entropy", "kl", "grad_gnorm", "clip_fraction")
TOTAL_LOSS, POLICY_LOSS, VF_LOSS, ENTROPY, KL, GRAD_NORM, CLIP_FRACTION = range(len(STATS))


class Rollouts(NamedTuple):
    obs: Floats  # [rows, inputs]
    actions: Floats  # [rows, size]; a categorical action has a column for each choice
    action_logp: Floats
    action_dist_inputs: Floats  # log probabilities, or means and then log deviations
    advantages: Floats
    value_targets: Floats
    vf_preds: Floats
    illegal: Flags  # [rows, options]; with no mask, [0, 0]
    starts: Integers  # of each choice among the logits, and then their end


class LossTerms(NamedTuple):
    clipped: bool  # PPO's surrogate, rather than the plain policy gradient
    clip: float
    vf_clip: float
    vf_coeff: float
    entropy_coeff: float
    kl_coeff: float


@kernel
def action_dist_inputs(
    layers: Integers,
    convolutions: Convolutions | None,
    params: Floats,
    outputs: Floats,
    head: int,
    log_std_start: int,
    obs: Floats,
) -> Floats:
    """The logits [rows, actions], or the means and then the log deviations [rows, 2 * size]."""
    forward(layers, convolutions, params, outputs, obs)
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
def mask_logits(logits: Floats, index: int, illegal: Flags, starts: Integers) -> None:
    """In one row. A choice with no legal option becomes uniform."""
    for choice in range(len(starts) - 1):
        filler = 0.0 if illegal[starts[choice] : starts[choice + 1]].all() else ILLEGAL
        for action in range(starts[choice], starts[choice + 1]):
            if illegal[action]:
                logits[index, action] = filler


@kernel
def categorical_deltas(
    logits: Floats, deltas: Floats, batch: Rollouts, rows: Integers, terms: LossTerms, sums: Array
) -> None:
    """`logits` and `deltas` are [minibatch, options], with independent choices side by side."""
    count, options = logits.shape
    starts, old_logps, choices = batch.starts, batch.action_dist_inputs, len(batch.starts) - 1
    probs, old_probs = np.empty(options, np.float32), np.empty(options, np.float32)
    log_totals, entropies = np.empty(choices, np.float32), np.empty(choices)
    for index in range(count):
        row = rows[index]
        if len(batch.illegal):
            mask_logits(logits, index, batch.illegal[row], starts)
        taken_logp: Any = np.float32(0)
        kl = 0.0
        for choice in range(choices):
            first, end = starts[choice], starts[choice + 1]
            max_logit = logits[index, first]
            for action in range(first + 1, end):
                max_logit = max(max_logit, logits[index, action])
            total = np.float32(0)
            for action in range(first, end):
                probs[action] = math.exp(logits[index, action] - max_logit)
                total += probs[action]
            log_total = max_logit + math.log(total)
            entropy = 0.0
            for action in range(first, end):
                probs[action] /= total
                old_probs[action] = math.exp(old_logps[row, action])
                entropy -= probs[action] * (logits[index, action] - log_total)
                kl += old_probs[action] * (
                    old_logps[row, action] - logits[index, action] + log_total
                )
            taken_logp += logits[index, first + int(batch.actions[row, choice])] - log_total
            log_totals[choice], entropies[choice] = log_total, entropy
            sums[ENTROPY] += entropy / count
        loss, logp_grad, is_clipped = policy_gradient(
            taken_logp, batch.action_logp[row], batch.advantages[row], terms
        )
        for choice in range(choices):
            taken = starts[choice] + int(batch.actions[row, choice])
            for action in range(starts[choice], starts[choice + 1]):
                logp = logits[index, action] - log_totals[choice]
                deltas[index, action] = (
                    logp_grad * ((action == taken) - probs[action])
                    + terms.entropy_coeff * probs[action] * (logp + entropies[choice])
                    + terms.kl_coeff * (probs[action] - old_probs[action])
                ) / count
        for action in range(batch.illegal.shape[1]):
            if batch.illegal[row, action]:
                deltas[index, action] = 0
        sums[POLICY_LOSS] += loss / count
        sums[CLIP_FRACTION] += is_clipped / count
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
    obs, actions, logp, dist_inputs, advantages, targets, values, illegal, starts = batch
    lengths = len(actions), len(logp), len(dist_inputs), len(advantages), len(targets), len(values)
    check_lengths(len(obs), lengths)
    check_width(actions, outputs if is_gaussian else len(starts) - 1)
    check_width(dist_inputs, 2 * outputs if is_gaussian else outputs)
    check_mask(illegal, len(obs), outputs)
    for choice in range(len(starts) - 1):
        check_actions(actions[:, choice], starts[choice + 1] - starts[choice])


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
        forward(net.layers, net.convolutions, net.params, net.outputs, obs)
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
