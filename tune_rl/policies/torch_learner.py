"""The torch back end: any network and any loss, on a CPU or a GPU, alone or in a process group."""

import contextlib
import copy
import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from tune_rl.batch import Batch
from tune_rl.nn.compiled.acting import epsilon_greedy
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.mlp import BETA_1, BETA_2, SMALLEST_MEAN, SMALLEST_SQUARE
from tune_rl.nn.compiled.random import Rng, new_rng, uniform
from tune_rl.nn.torch.network import Network
from tune_rl.policies import losses
from tune_rl.policies.learner import Layout, Learner, Stats

if TYPE_CHECKING:
    from tune_rl.algorithms.q_learning.policy import QPolicy
    from tune_rl.policies.learning_policy import LearningPolicy

Tensors = dict[str, Tensor]


@contextlib.contextmanager
def _seeded(rng: Rng | None, device: torch.device) -> Iterator[None]:
    """Draw torch's randomness from `rng`, and leave the global generators as they were."""
    if rng is None:
        yield
        return
    generators = [torch.default_generator]
    if device.type == "cuda":
        index = torch.cuda.current_device()  # which also makes the GPUs' generators
        generators.append(torch.cuda.default_generators[index])
    before = [generator.get_state() for generator in generators]
    seed = int(uniform(rng) * 2**53)
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, before, strict=True):
            generator.set_state(state)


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


class TorchLearner(Learner):
    backend = "torch"

    def __init__(self, policy: "LearningPolicy", seed: int, has_target: bool) -> None:
        super().__init__(has_target)
        self._policy = policy
        self.device = torch.device(policy.device)
        self.rank, self.world_size = 0, 1  # a learner group sets these
        with _seeded(new_rng(seed), self.device):
            self.model = Network(policy.architecture, seed).to(self.device).eval()
        if self.device.type == "cuda":
            _pin_recurrent_weights(self.model)
        self.target_model = copy.deepcopy(self.model).requires_grad_(False) if has_target else None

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

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.device)

    def _set_mode(self, training: bool, noisy: bool) -> None:
        if self.model.training != training:
            self.model.train(training)
        self.model.set_noise(noisy)
        if self.target_model:
            self.target_model.set_noise(noisy)

    def update(self, batch: Batch, minibatches: Integers | None) -> Stats:
        self._set_mode(training=True, noisy=True)
        loaded = {name: self._tensor(column) for name, column in batch.items()}
        with _seeded(self._policy.rng if self._draws_random_numbers() else None, self.device):
            if minibatches is None:
                return self._as_numbers(self._update_once(loaded, 1.0))
            sizes = batch["mask"].sum(1) if "mask" in batch else np.ones(len(batch["obs"]))
            totals: Tensors = {}
            for rows in minibatches:
                # Each learner's mean counts by its share of the steps, which padding can skew.
                own = rows[self.rank :: self.world_size]
                share = float(sizes[own].sum() / sizes[rows].sum())
                index = self._tensor(own if len(own) else rows)
                minibatch = {name: column.index_select(0, index) for name, column in loaded.items()}
                for name, value in self._update_once(minibatch, share).items():
                    totals[name] = totals.get(name, 0) + value * (share / len(minibatches))
        if self.world_size > 1:
            for total in totals.values():
                distributed.all_reduce(total)
        return self._as_numbers(totals)

    def _draws_random_numbers(self) -> bool:
        architecture = self._policy.architecture
        return bool(architecture.noise or architecture.model.custom_model)

    def _update_once(self, batch: Tensors, share: float) -> Tensors:
        loss, stats = self._policy.loss(batch)
        self.grads.zero_()
        loss.backward()
        if self.world_size > 1:
            distributed.all_reduce(self.grads.mul_(share))
        stats = {name: torch.as_tensor(value).detach() for name, value in stats.items()}
        return {**stats, "total_loss": loss.detach(), "grad_gnorm": self._adam_step()}

    def _adam_step(self) -> Tensor:
        """As `kernels.mlp.adam_step`. torch.optim would add over a second to every start."""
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

    def _as_numbers(self, stats: Tensors) -> Stats:
        return {
            name: value.cpu().numpy() if name == "td_error" else value.item()
            for name, value in stats.items()
        }

    def _views(self, group: str) -> dict[str, Any]:
        if group in ("adam_mean", "adam_square"):
            return self.layout.views(self._means if group == "adam_mean" else self._squares)
        model = self.model if group == "weights" else self.target_model
        assert model
        return model.state_dict()

    def _copy_out(self, view: Tensor) -> Array:
        return view.cpu().numpy().copy()

    def _copy_in(self, view: Tensor, array: Array) -> None:
        view.copy_(torch.tensor(array))


class TorchQ(TorchLearner):
    _policy: "QPolicy"

    def __init__(self, policy: "QPolicy", seed: int) -> None:
        super().__init__(policy, seed, has_target=True)

    @torch.no_grad()
    def action_outputs(
        self, obs: Array, state: Floats | None, noise: Rng | None
    ) -> tuple[Floats, None]:
        self._set_mode(training=False, noisy=noise is not None)
        inputs = self._tensor(obs)
        with _seeded(noise, self.device):
            values, _ = losses.q_values(self.model, inputs, self._policy.config)
        return self.model.mask_illegal(values, inputs).cpu().numpy(), None

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        noise = rng if self._policy.architecture.noise else None
        return epsilon_greedy(self.action_outputs(obs, None, noise)[0], epsilons, rng)

    @torch.no_grad()
    def td_errors(self, batch: Batch) -> Floats:
        self._set_mode(training=False, noisy=False)
        loaded = {name: self._tensor(column) for name, column in batch.items()}
        _, stats = losses.q_loss(self.model, self.model, loaded, self._policy.config)
        return stats["td_error"].cpu().numpy()


class TorchActorCritic(TorchLearner):
    def __init__(self, policy: "LearningPolicy", seed: int) -> None:
        super().__init__(policy, seed, has_target=False)

    @torch.no_grad()
    def _run(self, obs: Array, state: Floats | None, with_values: bool) -> list[Any]:
        self._set_mode(training=False, noisy=False)
        inputs = self._tensor(obs)
        outputs, *rest = self.model(
            inputs, None if state is None else self._tensor(state), with_values
        )
        results = (self.model.mask_illegal(outputs, inputs), *rest)
        return [None if result is None else result.cpu().numpy() for result in results]

    def action_outputs(
        self, obs: Array, state: Floats | None, noise: Rng | None
    ) -> tuple[Floats, Floats | None]:
        outputs, _, state = self._run(obs, state, with_values=False)
        return outputs, state

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, Floats | None]:
        outputs, values, state = self._run(obs, state, with_values=True)
        return outputs, values[:, 0], state
