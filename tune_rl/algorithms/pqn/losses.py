"""PQN in torch. The kernels are tested against this."""

import torch
from torch import Tensor

from tune_rl.arrays import Array, Floats
from tune_rl.nn.torch.model import Model
from tune_rl.nn.torch.network import Tensors
from tune_rl.policies.torch_learner import TorchLearner


def pqn_loss(model: Model, batch: Tensors) -> tuple[Tensor, Tensors]:
    """Half the squared error of the Q-value of each action taken.

    With an LSTM, columns are [sequence, step, ...], and `mask` marks the real steps.
    """
    obs, actions, targets = batch["obs"], batch["actions"], batch["value_targets"]
    if "mask" in batch:
        is_real = batch["mask"].flatten()
        values = model(obs.flatten(0, 1), batch["state_in"]).outputs[is_real]
        actions, targets = actions.flatten()[is_real], targets.flatten()[is_real]
    else:
        values = model(obs).outputs
    taken = values.gather(1, actions.unsqueeze(1)).squeeze(1)
    errors = taken - targets
    stats = {"mean_q": taken.mean(), "min_q": taken.min(), "max_q": taken.max()}
    return errors.square().mean() / 2, stats | {"mean_td_error": errors.abs().mean()}


class TorchPQN(TorchLearner):
    @torch.no_grad()
    def q_values(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats | None]:
        network = self.network
        network.set_mode(training=False, noisy=False)
        inputs = network.tensor(obs)
        values, _, after = network.model(inputs, None if state is None else network.tensor(state))
        masked = network.model.mask_illegal(values, inputs).cpu().numpy()
        return masked, None if after is None else after.cpu().numpy()
