"""The update loop of the actor-critic algorithms. `policies.losses` is the definition.

`head` is the layer that gives logits or means; the last layer gives the value. A Gaussian policy
keeps its log deviations at `log_std_start` in the parameters; for a categorical one that is -1.
"""

import math
from typing import NamedTuple

import numpy as np

from tune_rl.nn.compiled.acting import best_column
from tune_rl.nn.compiled.jit import Array, Floats, Integers, kernel
from tune_rl.nn.compiled.mlp import Mlp, adam_step, backward, forward, layer_view

STATS = ("total_loss", "policy_loss", "vf_loss", "entropy", "kl", "grad_gnorm")
TOTAL_LOSS, POLICY_LOSS, VF_LOSS, ENTROPY, KL, GRAD_NORM = range(len(STATS))
HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Rollouts(NamedTuple):
    obs: Floats
    actions: Floats  # [row, size]; a categorical action is one column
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
def action_outputs(
    layers: Integers, params: Floats, outputs: Floats, head: int, log_std_start: int, obs: Floats
) -> Floats:
    """The logits, or the means and then the log deviations. Runs only the policy's layers."""
    forward(layers[: head + 1], params, outputs, obs)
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
) -> tuple[float, float]:
    """One row's policy loss, and its derivative with respect to `logp`."""
    if not terms.clipped:
        return -logp * advantage, -advantage
    ratio = math.exp(logp - old_logp)
    bounded = min(max(ratio, 1 - terms.clip), 1 + terms.clip)
    # Not a comparison of the two products, which rounding could tell apart when they are equal.
    if (bounded - ratio) * advantage < 0:
        return -bounded * advantage, 0.0
    return -ratio * advantage, -ratio * advantage


@kernel
def categorical_deltas(
    logits: Floats, deltas: Floats, batch: Rollouts, rows: Integers, terms: LossTerms, sums: Array
) -> None:
    count, choices = logits.shape
    probs, old_probs = np.empty(choices, np.float32), np.empty(choices, np.float32)
    old_logps = batch.action_dist_inputs
    for index in range(count):
        row = rows[index]
        highest = logits[index, best_column(logits, index)]
        total = np.float32(0)
        for action in range(choices):
            probs[action] = math.exp(logits[index, action] - highest)
            total += probs[action]
        shift = highest + math.log(total)
        entropy = kl = 0.0
        for action in range(choices):
            probs[action] /= total
            old_probs[action] = math.exp(old_logps[row, action])
            entropy -= probs[action] * (logits[index, action] - shift)
            kl += old_probs[action] * (old_logps[row, action] - logits[index, action] + shift)
        taken = int(batch.actions[row, 0])
        loss, slope = policy_gradient(
            logits[index, taken] - shift, batch.action_logp[row], batch.advantages[row], terms
        )
        for action in range(choices):
            deltas[index, action] = (
                slope * ((action == taken) - probs[action])
                + terms.entropy_coeff * probs[action] * (logits[index, action] - shift + entropy)
                + terms.kl_coeff * (probs[action] - old_probs[action])
            ) / count
        sums[POLICY_LOSS] += loss / count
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
            miss = batch.actions[row, axis] - means[index, axis]
            logp -= 0.5 * miss * miss * precisions[axis] + log_stds[axis] + HALF_LOG_TWO_PI
        loss, slope = policy_gradient(logp, batch.action_logp[row], batch.advantages[row], terms)
        sums[POLICY_LOSS] += loss / count
        for axis in range(size):
            miss = batch.actions[row, axis] - means[index, axis]
            moved = means[index, axis] - old[row, axis]
            spread = (math.exp(2.0 * old[row, size + axis]) + moved * moved) * precisions[axis]
            sums[KL] += (log_stds[axis] - old[row, size + axis] + (spread - 1) / 2) / count
            deltas[index, axis] = (slope * miss + terms.kl_coeff * moved) * precisions[axis] / count
            log_std_grads[axis] += (
                slope * (miss * miss * precisions[axis] - 1) + terms.kl_coeff * (1 - spread)
            ) / count


@kernel
def value_deltas(
    values: Floats, deltas: Floats, batch: Rollouts, rows: Integers, terms: LossTerms, sums: Array
) -> None:
    for index in range(len(rows)):
        target, old = batch.value_targets[rows[index]], batch.vf_preds[rows[index]]
        error = slope = float(values[index] - target)
        if abs(values[index] - old) > terms.vf_clip:
            clipped_error = old + math.copysign(terms.vf_clip, values[index] - old) - target
            if abs(clipped_error) > abs(error):
                error, slope = clipped_error, 0.0
        deltas[index] = 2 * terms.vf_coeff * slope / len(rows)
        sums[VF_LOSS] += error * error / len(rows)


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
    sums: Array,
) -> None:
    """One update for each line of row numbers in `minibatches`. Adds their `STATS` to `sums`."""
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
