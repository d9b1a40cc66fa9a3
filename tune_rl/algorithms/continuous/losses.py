"""SAC and TD3 in torch. The kernels are tested against this.

Actions lie in [-1, 1], and `noise` is standard normal; both are [row, size].
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from tune_rl.algorithms.continuous.config import TD3Config
from tune_rl.algorithms.continuous.kernels import HIGHEST_LOG_STD, LOWEST_LOG_STD
from tune_rl.arrays import Array, Floats
from tune_rl.batch import Batch
from tune_rl.nn.compiled.acting import HALF_LOG_TWO_PI
from tune_rl.nn.torch.model import Model
from tune_rl.nn.torch.network import Tensors
from tune_rl.policies.torch_learner import TorchLearner


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """From means and then log deviations, a sample's tanh and each row's log-probability.

    The correction is `log(1 - tanh²)` (Haarnoja et al. 2018, arXiv:1812.05905, appendix C).
    """
    means, log_stds = outputs.chunk(2, 1)
    log_stds, noise = log_stds.clamp(LOWEST_LOG_STD, HIGHEST_LOG_STD), noise.float()
    samples = means + log_stds.exp() * noise
    log_jacobians = 2 * (math.log(2) - samples - softplus(-2 * samples))
    log_probs = -(0.5 * noise.square() + log_stds + HALF_LOG_TWO_PI + log_jacobians)
    return samples.tanh(), log_probs.sum(1)


def q_values(critics: Model, obs: Tensor, actions: Tensor, frozen_front: bool = False) -> Tensor:
    """[row, critic]."""
    with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen_front):
        features = critics.features(obs)
    inputs = torch.cat([features, actions], 1)
    heads = [head for head in (critics.head, critics.value_head) if head is not None]
    return torch.cat([head(inputs) for head in heads], 1)


@torch.no_grad()
def sac_next_values(actor: Model, critics: Model, batch: Tensors, alpha: float) -> Tensor:
    """The soft value of each `new_obs`."""
    new_obs = batch["new_obs"]
    actions, log_probs = squashed_gaussian(actor(new_obs).outputs, batch["new_noise"])
    return q_values(critics, new_obs, actions).amin(1) - alpha * log_probs


@torch.no_grad()
def td3_next_values(actor: Model, critics: Model, batch: Tensors, config: TD3Config) -> Tensor:
    """The value of each `new_obs`, smoothed by clipped noise on its action."""
    new_obs, limit = batch["new_obs"], config.target_noise_clip
    shifts = (config.target_noise * batch["new_noise"].float()).clamp(-limit, limit)
    actions = (actor(new_obs).outputs.tanh() + shifts).clamp(-1, 1)
    return q_values(critics, new_obs, actions).amin(1)


def critic_loss(
    critics: Model, next_values: Tensor, batch: Tensors, gamma: float
) -> tuple[Tensor, Tensors]:
    """Half the squared n-step TD error, summed over the critics."""
    discounts = (gamma ** batch["n_steps"]).masked_fill(batch["terminateds"], 0)
    values = q_values(critics, batch["obs"], batch["actions"])
    errors = values - (batch["rewards"] + discounts * next_values).unsqueeze(1)
    row_losses = errors.square().sum(1) / 2
    if "weights" in batch:
        row_losses = row_losses * batch["weights"]
    values, td_errors = values.detach(), errors.detach().abs().mean(1)
    stats = {"mean_q": values.mean(), "min_q": values.min(), "max_q": values.max()}
    return row_losses.mean(), stats | {"td_error": td_errors, "mean_td_error": td_errors.mean()}


def sac_actor_loss(
    actor: Model, critics: Model, batch: Tensors, alpha: float
) -> tuple[Tensor, Tensors]:
    actions, log_probs = squashed_gaussian(actor(batch["obs"]).outputs, batch["noise"])
    values = q_values(critics, batch["obs"], actions, frozen_front=True).amin(1)
    return (alpha * log_probs - values).mean(), {"entropy": -log_probs.mean()}


def td3_actor_loss(
    actor: Model, critics: Model, batch: Tensors, penalty: float
) -> tuple[Tensor, Tensors]:
    outputs = actor(batch["obs"]).outputs
    values = q_values(critics, batch["obs"], outputs.tanh(), frozen_front=True)[:, 0]
    return (penalty * outputs.square().sum(1) / 2 - values).mean(), {}


class TorchContinuous(TorchLearner):
    def step(self, batch: Tensors, share: float | None) -> Tensors:
        actor, critics = self.networks
        loss, stats = self.policy.loss(batch)
        stats = stats | {"total_loss": loss, "grad_gnorm": critics.minimize(loss)}
        if critics.steps % self.policy.config.policy_delay == 0:
            loss, actor_stats = self.policy.actor_loss(batch)
            stats |= actor_stats | {"actor_loss": loss, "actor_gnorm": actor.minimize(loss)}
        return {name: torch.as_tensor(value).detach() for name, value in stats.items()}

    @torch.no_grad()
    def actor_outputs(self, obs: Array) -> Floats:
        self.network.set_mode(training=False, noisy=False)
        outputs: Floats = self.network.model(self.network.tensor(obs)).outputs.cpu().numpy()
        return outputs

    @torch.no_grad()
    def td_errors(self, batch: Batch) -> Floats:
        for network in self.networks:
            network.set_mode(training=False, noisy=False)
        loaded = {name: self.network.tensor(column) for name, column in batch.items()}
        critics, next_values = self.networks[1].model, self.policy.next_values(loaded, online=True)
        _, stats = critic_loss(critics, next_values, loaded, self.policy.config.gamma)
        return stats["td_error"].cpu().numpy()
