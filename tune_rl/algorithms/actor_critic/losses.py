"""The actor-critic algorithms in torch. The kernels are tested against this."""

import math
from typing import Any

import torch
from torch import Tensor

from tune_rl.algorithms.actor_critic.kernels import LossTerms
from tune_rl.arrays import Array, Floats
from tune_rl.nn.actions import Actions
from tune_rl.nn.torch.distributions import distribution_for
from tune_rl.nn.torch.model import Model
from tune_rl.nn.torch.network import Tensors
from tune_rl.policies.torch_learner import TorchLearner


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
    model: Model, actions: Actions, batch: Tensors, terms: LossTerms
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
    stats = {}
    if terms.clipped:
        ratios = (log_probs - batch["action_logp"]).exp()
        policy_loss = clipped_surrogate(ratios, batch["advantages"], terms.clip).mean()
        stats["clip_fraction"] = ((ratios.detach() - 1).abs() > terms.clip).float().mean()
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
    stats |= {"policy_loss": policy_loss, "vf_loss": vf_loss, "entropy": entropy, "kl": kl}
    return loss, stats


class TorchActorCritic(TorchLearner):
    @torch.no_grad()
    def _run(self, obs: Array, state: Floats | None, with_values: bool) -> list[Any]:
        network = self.network
        network.set_mode(training=False, noisy=False)
        inputs, state_in = network.tensor(obs), None if state is None else network.tensor(state)
        outputs, *rest = network.model(inputs, state_in, with_values)
        results = (network.model.mask_illegal(outputs, inputs), *rest)
        return [None if result is None else result.cpu().numpy() for result in results]

    def action_dist_inputs(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats | None]:
        outputs, _, state = self._run(obs, state, with_values=False)
        return outputs, state

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, Floats | None]:
        outputs, values, state = self._run(obs, state, with_values=True)
        return outputs, values[:, 0], state
