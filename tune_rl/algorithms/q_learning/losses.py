"""Q-learning in torch. The kernels are tested against this."""

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from tune_rl.algorithms.q_learning.config import DQNConfig
from tune_rl.arrays import Array, Floats, Integers
from tune_rl.batch import Batch
from tune_rl.nn.compiled.random import Rng
from tune_rl.nn.seeding import seeded_torch
from tune_rl.nn.torch.model import Model
from tune_rl.nn.torch.network import Tensors
from tune_rl.policies.epsilon_greedy import epsilon_greedy
from tune_rl.policies.torch_learner import TorchLearner


def atoms_of(config: DQNConfig, device: torch.device) -> Tensor:
    return torch.linspace(config.v_min, config.v_max, config.num_atoms, device=device)


def q_values(model: Model, obs: Tensor, config: DQNConfig) -> tuple[Tensor, Tensor | None]:
    """Q-values [row, action] and, with several atoms, log probabilities [row, action, atom]."""
    outputs, values, _ = model(obs)
    return q_values_from(outputs, values, config)


def q_values_from(
    outputs: Tensor, values: Tensor | None, config: DQNConfig
) -> tuple[Tensor, Tensor | None]:
    if config.num_atoms > 1:
        outputs = outputs.unflatten(1, (-1, config.num_atoms))
        values = None if values is None else values.unsqueeze(1)
    if values is not None:  # dueling (Wang et al. 2016, arXiv:1511.06581, equation 9)
        outputs = outputs + (values - outputs.mean(1, keepdim=True))
    if config.num_atoms == 1:
        return outputs, None
    log_probs = outputs.log_softmax(-1)
    return log_probs.exp() @ atoms_of(config, outputs.device), log_probs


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
    model: Model, target_model: Model, batch: Tensors, config: DQNConfig
) -> tuple[Tensor, Tensors]:
    """The Huber loss of n-step TD errors, or with several atoms the cross-entropy.

    `td_error`, which sets priorities, is then the KL divergence, as in Rainbow.
    """
    actions, rewards, new_obs = batch["actions"], batch["rewards"], batch["new_obs"]
    rows = torch.arange(len(actions), device=actions.device)
    with torch.no_grad():
        next_values, next_log_probs = q_values(target_model, new_obs, config)
        double = config.double_q and target_model is not model
        selector = q_values(model, new_obs, config)[0] if double else next_values
        best = model.mask_illegal(selector, new_obs).argmax(1, keepdim=True)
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
    min_q, max_q = taken.detach().aminmax()
    stats = {"mean_q": taken.detach().mean(), "min_q": min_q, "max_q": max_q}
    return row_losses.mean(), {"td_error": errors, "mean_td_error": errors.abs().mean(), **stats}


class TorchQ(TorchLearner):
    @torch.no_grad()
    def q_values(self, obs: Array, noise: Rng | None = None) -> Floats:
        self.network.set_mode(training=False, noisy=noise is not None)
        model, inputs = self.network.model, self.network.tensor(obs)
        with seeded_torch(noise):
            values, _ = q_values(model, inputs, self.policy.config)
        return model.mask_illegal(values, inputs).cpu().numpy()

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        noise = rng if self.network.architecture.noise else None
        return epsilon_greedy(self.q_values(obs, noise), epsilons, rng)

    @torch.no_grad()
    def td_errors(self, batch: Batch) -> Floats:
        self.network.set_mode(training=False, noisy=False)
        loaded = {name: self.network.tensor(column) for name, column in batch.items()}
        _, stats = q_loss(self.network.model, self.network.model, loaded, self.policy.config)
        return stats["td_error"].cpu().numpy()
