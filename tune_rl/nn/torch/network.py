"""A network on the torch back end: any model, on a CPU or a GPU."""

import copy
import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from tune_rl.arrays import Array
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.mlp import BETA_1, BETA_2, SMALLEST_MEAN, SMALLEST_SQUARE
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.network import Layout, Network
from tune_rl.nn.seeding import seeded_torch
from tune_rl.nn.torch.model import Model

Tensors = dict[str, Tensor]


def _pin_recurrent_weights(model: nn.Module) -> None:
    """On a GPU, `flatten_parameters` would move them out of the vector that Adam updates.

    cuDNN then copies them for each call, and its warning advises that very method.
    """
    for module in model.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters = _do_nothing  # type: ignore[method-assign]
            warnings.filterwarnings("ignore", "RNN module weights are not part of single")


def _do_nothing() -> None:
    """Not a lambda, so that the model can still be pickled."""


class TorchNetwork(Network):
    target_model: Model

    def __init__(self, architecture: Architecture, seed: int, device: str = "cpu") -> None:
        super().__init__(architecture)
        self.device = torch.device(device)
        if self.device.type == "cuda":
            torch.cuda.init()  # which makes the GPU's generator, so that it is seeded too
        with seeded_torch(new_rng(seed)):
            self.model = Model(architecture, seed).to(self.device).eval()
        if self.device.type == "cuda":
            _pin_recurrent_weights(self.model)
        if architecture.has_target:
            self.target_model = copy.deepcopy(self.model).requires_grad_(False)

        # With every parameter a view of one vector, clipping, averaging and Adam are a few calls.
        trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self.layout = Layout({name: tuple(p.shape) for name, p in trained.items()})
        self.params, self.grads, self._means, self._squares = (
            torch.zeros(self.layout.size, device=self.device) for _ in range(4)
        )
        params, grads = self.layout.views(self.params), self.layout.views(self.grads)
        for name, parameter in trained.items():
            parameter.data = params[name].copy_(parameter.data)
            parameter.grad = grads[name]

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.device)

    def set_mode(self, training: bool, noisy: bool) -> None:
        if self.model.training != training:
            self.model.train(training)
        self.model.set_noise(noisy)
        if self.architecture.has_target:
            self.target_model.set_noise(noisy)

    def minimize(self, loss: Tensor, share: float | None = None) -> Tensor:
        """One step of Adam on this network alone. Returns the gradient's norm before clipping.

        In a process group, `share` is this learner's weight in the mean gradient.
        """
        self.grads.zero_()
        loss.backward()
        if share is not None:
            distributed.all_reduce(self.grads.mul_(share))
        return self._adam_step()

    def _adam_step(self) -> Tensor:
        """As `compiled.mlp.adam_step`. torch.optim would add over a second to every start."""
        rate, epsilon, max_norm = self.adam.tolist()
        self.steps += 1
        norm = self.grads.dot(self.grads).sqrt()
        size = norm.item()
        if math.isfinite(size):
            grads = self.grads * (max_norm / (size + 1e-6)) if size > max_norm else self.grads
            root_correction = math.sqrt(1 - BETA_2**self.steps)
            self._means.lerp_(grads, 1 - BETA_1)
            self._squares.mul_(BETA_2).addcmul_(grads, grads, value=1 - BETA_2)
            if self.steps % 100 == 0:  # before a dead unit's moments decay into slow denormals
                self._means.masked_fill_(self._means.abs() < SMALLEST_MEAN, 0)
                self._squares.masked_fill_(self._squares < SMALLEST_SQUARE, 0)
            # The floor is lost beside epsilon, and spares MKL its slow path for the root of zero.
            denominator = self._squares.clamp_min(1e-37).sqrt_().add_(epsilon * root_correction)
            step_size = rate * root_correction / (1 - BETA_1**self.steps)
            self.params.addcdiv_(self._means, denominator, value=-step_size)
        return norm

    def update_target(self, tau: float = 1.0) -> None:
        weights = self.views("weights")
        for name, target in self.views("target").items():
            blends = tau < 1 and target.is_floating_point()
            target.copy_(target.lerp(weights[name], tau) if blends else weights[name])

    def views(self, group: str) -> dict[str, Any]:
        if group in ("adam_mean", "adam_square"):
            return self.layout.views(self._means if group == "adam_mean" else self._squares)
        return (self.model if group == "weights" else self.target_model).state_dict()

    def copy_out(self, view: Tensor) -> Array:
        return view.cpu().numpy().copy()

    def copy_in(self, view: Tensor, array: Array) -> None:
        view.copy_(torch.tensor(array))
