"""Noisy heads and return distributions on the compiled back end. `losses.py` is the definition."""

from typing import Any

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import Batch, Stats
from tune_rl.nn.compiled.checks import check_actions, check_lengths
from tune_rl.nn.compiled.jit import kernel
from tune_rl.nn.compiled.mlp import adam_step, backward, forward, layer_view
from tune_rl.nn.compiled.network import CompiledNetwork
from tune_rl.nn.compiled.noisy import draw_noise, noisy_backward, noisy_forward
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.epsilon_greedy import epsilon_greedy


@kernel
def atom_logits(layers: Integers, outputs: Floats, head: int, rows: int, atoms: int) -> Floats:
    """[rows, actions, atoms], after a forward pass. Of several atoms, the highest becomes 0."""
    own = layer_view(outputs, layers, head, rows)
    actions, last = own.shape[1] // atoms, len(layers) - 1
    logits, shift = own.copy().reshape((rows, actions, atoms)), np.zeros(atoms, np.float32)
    for row in range(rows):
        if head < last:
            for atom in range(atoms):
                shift[atom] = outputs[last, row * atoms + atom]
            for action in range(actions):
                for atom in range(atoms):
                    shift[atom] -= logits[row, action, atom] / np.float32(actions)
        for action in range(actions):
            highest = np.float32(-np.inf if atoms > 1 else 0)
            for atom in range(atoms):
                logits[row, action, atom] += shift[atom]
            for atom in range(atoms if atoms > 1 else 0):
                highest = max(highest, logits[row, action, atom])
            for atom in range(atoms):
                logits[row, action, atom] -= highest
    return logits


@kernel
def set_deltas(
    layers: Integers, deltas: Floats, head: int, actions: Integers, of_taken: Floats
) -> None:
    """The heads', from the gradient [rows, atoms] for the logits of the actions taken."""
    (rows, atoms), last = of_taken.shape, len(layers) - 1
    own = layer_view(deltas, layers, head, rows)
    choices = own.shape[1] // atoms
    for row in range(rows):
        for action in range(choices):
            share = np.float32((action == actions[row]) - (head < last) / choices)
            for atom in range(atoms):
                own[row, action * atoms + atom] = share * of_taken[row, atom]
        for atom in range(atoms if head < last else 0):
            deltas[last, row * atoms + atom] = of_taken[row, atom]


@kernel
def project_distribution(
    probs: Floats, rewards: Floats, discounts: Floats, atoms: Floats
) -> Floats:
    check_lengths(len(probs), (len(rewards), len(discounts)))
    projected, last = np.zeros_like(probs), len(atoms) - 1
    for row in range(len(probs)):
        for atom in range(len(atoms)):
            moved = rewards[row] + discounts[row] * atoms[atom]
            place = (moved - atoms[0]) / (atoms[last] - atoms[0]) * last
            lower = int(min(place, last - 1)) if place > 0 else 0  # which NaN cannot push outside
            upper_mass = probs[row, atom] * min(max(place - lower, 0.0), 1.0)
            projected[row, lower] += probs[row, atom] - upper_mass
            projected[row, lower + 1] += upper_mass
    return projected


class CompiledRainbow:
    """Has `CompiledQ`'s methods. NumPy does the softmax, since its `exp` is vectorised."""

    def __init__(self, policy: Any, network: CompiledNetwork) -> None:
        self.policy, self.network, config = policy, network, policy.config
        self._atoms = np.linspace(config.v_min, config.v_max, config.num_atoms, dtype=np.float32)
        self._ones = np.ones_like(self._atoms)
        self._noise: Floats | None = None  # of the latest pass

    def _pass(self, obs: Array, rng: Rng | None, target: bool = False) -> tuple[Floats, Floats]:
        """Q-values [rows, actions], and logits [rows, actions, atoms]. `rng` is for the noise."""
        network, rows = self.network, self.network.prepare(obs)
        layers, convolutions, params, _, _, outputs, _ = network.mlp
        params, self._noise = network.target if target else params, None
        if rng is None or not self.policy.config.noisy:
            forward(layers, convolutions, params, outputs, rows)
        else:
            self._noise = draw_noise(layers, len(rows), rng)
            noisy_forward(layers, convolutions, params, outputs, rows, self._noise)
        logits = atom_logits(layers, outputs, network.head, len(rows), len(self._atoms))
        if len(self._atoms) == 1:
            return logits[:, :, 0].copy(), logits
        weights = np.exp(logits).reshape(-1, len(self._atoms))
        return (weights.dot(self._atoms) / weights.dot(self._ones)).reshape(len(rows), -1), logits

    def q_values(self, obs: Array, noise: Rng | None = None) -> Floats:
        return self.network.mask_illegal(self._pass(obs, noise)[0], obs)

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        return epsilon_greedy(self.q_values(obs, rng), epsilons, rng)

    def _loss(self, batch: Batch, learning: bool) -> tuple[Floats, Floats, Floats, Floats]:
        """For each row: its Q-value, TD error and loss, and the gradient for its logits."""
        config, rng = self.policy.config, self.policy.rng if learning else None
        actions, rewards, new_obs = batch["actions"], batch["rewards"], batch["new_obs"]
        check_lengths(len(batch["obs"]), (len(actions), len(new_obs)))
        check_actions(actions, self.policy.actions.outputs)
        selector, next_logits = self._pass(new_obs, rng, target=learning)
        if learning and config.double_q:
            selector = self._pass(new_obs, rng)[0]
        rows, best = np.arange(len(actions)), self.network.mask_illegal(selector, new_obs).argmax(1)
        discounts = np.float32(config.gamma) ** batch["n_steps"] * ~batch["terminateds"]
        values, logits = self._pass(batch["obs"], rng)
        taken, following = values[rows, actions], next_logits[rows, best]
        if len(self._atoms) == 1:
            errors = taken - (rewards + discounts * following[:, 0])
            clipped = errors.clip(-1, 1)
            return taken, errors, clipped * (errors - clipped / 2), clipped[:, None]
        next_probs, log_probs = np.exp(self._log_probs(following)), logits[rows, actions]
        log_probs = self._log_probs(log_probs)
        targets = project_distribution(next_probs, rewards, discounts, self._atoms)
        losses = -(targets * log_probs).dot(self._ones)
        errors = losses + (targets * np.log(np.maximum(targets, 1e-30))).dot(self._ones)
        return taken, errors, losses, np.exp(log_probs) - targets

    def _log_probs(self, logits: Floats) -> Floats:
        result: Floats = logits - np.log(np.exp(logits).dot(self._ones))[:, None]
        return result

    def td_errors(self, batch: Batch) -> Floats:
        return self._loss(batch, learning=False)[1]

    def update(self, batch: Batch) -> Stats:
        taken, errors, losses, of_taken = self._loss(batch, learning=True)
        network, mlp, rows = self.network, self.network.mlp, len(taken)
        shares = batch.get("weights", np.ones(rows, np.float32)) / np.float32(rows)
        of_taken *= shares[:, None]
        set_deltas(mlp.layers, mlp.deltas, network.head, batch["actions"], of_taken)
        if self._noise is None:
            backward(mlp, network.features(batch["obs"]))
        else:
            noisy_backward(mlp, network.features(batch["obs"]), self._noise)
        network.steps += 1
        return {
            "td_error": errors,
            "total_loss": float(losses.dot(shares)),
            "mean_q": float(taken.sum()) / rows,
            "min_q": float(taken.min()),
            "max_q": float(taken.max()),
            "mean_td_error": float(np.abs(errors).sum()) / rows,
            "grad_gnorm": adam_step(mlp, network.steps, network.adam),
        }
