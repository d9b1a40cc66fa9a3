"""Every loss, in torch. The compiled back end is tested against these."""

import math

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from tune_rl.algorithms.actor_critic.kernels import LossTerms
from tune_rl.algorithms.q_learning.config import DQNConfig
from tune_rl.nn.actions import Actions
from tune_rl.nn.torch.distributions import distribution_for
from tune_rl.nn.torch.network import Network

Tensors = dict[str, Tensor]


def atoms_of(config: DQNConfig, device: torch.device) -> Tensor:
    return torch.linspace(config.v_min, config.v_max, config.num_atoms, device=device)


def q_values(model: Network, obs: Tensor, config: DQNConfig) -> tuple[Tensor, Tensor | None]:
    """Q-values [row, action] and, with several atoms, log probabilities [row, action, atom]."""
    outputs, values, _ = model(obs)
    if config.num_atoms > 1:
        outputs = outputs.view(len(obs), -1, config.num_atoms)
        values = None if values is None else values.unsqueeze(1)
    if values is not None:  # dueling (Wang et al. 2016, arXiv:1511.06581, equation 9)
        outputs = outputs + (values - outputs.mean(1, keepdim=True))
    if config.num_atoms == 1:
        return outputs, None
    log_probs = outputs.log_softmax(-1)
    return log_probs.exp() @ atoms_of(config, obs.device), log_probs


def project_distribution(
    probs: Tensor, rewards: Tensor, discounts: Tensor, atoms: Tensor
) -> Tensor:
    """The distribution of `reward + discount * Z` on `atoms`, given Z's `probs` [row, atom].

    Each moved atom gives its mass to its two neighbours (Bellemare et al. 2017, arXiv:1707.06887,
    algorithm 1).
    """
    last = len(atoms) - 1
    moved = rewards.unsqueeze(1) + discounts.unsqueeze(1) * atoms
    places = ((moved - atoms[0]) / (atoms[-1] - atoms[0]) * last).clamp(0, last)
    lower = places.floor().clamp(max=last - 1)
    upper_mass = probs * (places - lower)
    projected = torch.zeros_like(probs).scatter_add_(1, lower.long(), probs - upper_mass)
    return projected.scatter_add_(1, lower.long() + 1, upper_mass)


def q_loss(
    model: Network, target_model: Network, batch: Tensors, config: DQNConfig
) -> tuple[Tensor, Tensors]:
    """The Huber loss of n-step TD errors, or with several atoms the cross-entropy.

    `td_error`, which sets priorities, is then the KL divergence, as in Rainbow.
    """
    actions, rewards, new_obs = batch["actions"], batch["rewards"], batch["new_obs"]
    rows = torch.arange(len(actions), device=actions.device)
    with torch.no_grad():
        next_values, next_log_probs = q_values(target_model, new_obs, config)
        double = config.double_q and target_model is not model
        chooser = q_values(model, new_obs, config)[0] if double else next_values
        best = model.mask_illegal(chooser, new_obs).argmax(1, keepdim=True)
        discounts = (config.gamma ** batch["n_steps"]).masked_fill(batch["terminateds"], 0)

    values, log_probs = q_values(model, batch["obs"], config)
    taken = values.gather(1, actions.unsqueeze(1)).squeeze(1)
    if log_probs is None or next_log_probs is None:
        targets = rewards + discounts * next_values.gather(1, best).squeeze(1)
        row_losses = huber_loss(taken, targets, reduction="none")
        errors = taken.detach() - targets
    else:
        next_probs = next_log_probs[rows, best.squeeze(1)].exp()
        targets = project_distribution(
            next_probs, rewards, discounts, atoms_of(config, rows.device)
        )
        row_losses = -(targets * log_probs[rows, actions]).sum(1)
        errors = row_losses.detach() + torch.xlogy(targets, targets).sum(1)
    if "weights" in batch:
        row_losses = row_losses * batch["weights"]
    return row_losses.mean(), {"td_error": errors, "mean_q": taken.detach().mean()}


def clipped_surrogate(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's loss for each row (Schulman et al. 2017, arXiv:1707.06347, equation 7)."""
    return -torch.min(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


def value_loss(values: Tensor, old_values: Tensor, targets: Tensor, clip: float) -> Tensor:
    """The squared error, or that of the value held within `clip` of the old one if it is larger."""
    errors = (values - targets).square()
    if clip == math.inf:
        return errors
    held = old_values + (values - old_values).clamp(-clip, clip)
    return torch.max(errors, (held - targets).square())


def actor_critic_loss(
    model: Network, actions: Actions, batch: Tensors, terms: LossTerms
) -> tuple[Tensor, Tensors]:
    """With a `mask`, columns are padded sequences [sequence, step, ...] from `state_in`."""
    if "mask" in batch:
        mask = batch["mask"]
        outputs, values, _ = model(batch["obs"].flatten(0, 1), batch["state_in"])
        outputs, values = outputs[mask.flatten()], values[mask.flatten()]
        batch = {name: column[mask] for name, column in batch.items() if name != "state_in"}
    else:
        outputs, values, _ = model(batch["obs"])
    current = distribution_for(actions, model.mask_illegal(outputs, batch["obs"]))
    log_probs = current.log_prob(batch["actions"])
    if terms.clipped:
        ratios = (log_probs - batch["action_logp"]).exp()
        policy_loss = clipped_surrogate(ratios, batch["advantages"], terms.clip).mean()
    else:
        policy_loss = -(log_probs * batch["advantages"]).mean()
    old_values, targets = batch["vf_preds"], batch["value_targets"]
    vf_loss = value_loss(values.squeeze(1), old_values, targets, terms.vf_clip).mean()
    loss = policy_loss + terms.vf_coeff * vf_loss

    # A term without weight is only reported, and stays out of the backward pass.
    entropy = current.entropy().mean()
    if terms.entropy_coeff:
        loss = loss - terms.entropy_coeff * entropy
    kl = distribution_for(actions, batch["action_dist_inputs"]).kl(current).mean()
    if terms.kl_coeff:
        loss = loss + terms.kl_coeff * kl
    return loss, {"policy_loss": policy_loss, "vf_loss": vf_loss, "entropy": entropy, "kl": kl}
