"""Action distributions in torch, for losses. Each method returns one number a row."""

import torch
from torch import Tensor

from tune_rl.nn.actions import Actions
from tune_rl.nn.compiled.acting import HALF_LOG_TWO_PI


class Categorical:
    """One or more independent choices, whose logits lie side by side."""

    def __init__(self, logits: Tensor, sizes: list[int]) -> None:
        parts = logits.split(sizes, -1) if len(sizes) > 1 else [logits]
        self._log_probs = [part.log_softmax(-1) for part in parts]
        self.log_probs = torch.cat(self._log_probs, -1) if len(sizes) > 1 else self._log_probs[0]

    def log_prob(self, actions: Tensor) -> Tensor:
        if actions.dim() == 1:
            return self.log_probs.gather(1, actions.unsqueeze(1)).squeeze(1)
        parts = zip(self._log_probs, actions.split(1, 1), strict=True)
        return torch.cat([part.gather(1, taken) for part, taken in parts], 1).sum(1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self, other)."""
        assert isinstance(other, Categorical)
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


class Gaussian:
    def __init__(self, inputs: Tensor) -> None:
        self.means, self.log_stds = inputs.chunk(2, -1)

    def log_prob(self, actions: Tensor) -> Tensor:
        z_scores = (actions - self.means) / self.log_stds.exp()
        return -(0.5 * z_scores.square() + self.log_stds + HALF_LOG_TWO_PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_stds + 0.5 + HALF_LOG_TWO_PI).sum(-1)

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self, other)."""
        assert isinstance(other, Gaussian)
        second_moment = (2 * self.log_stds).exp() + (self.means - other.means).square()
        ratio = second_moment / (2 * other.log_stds).exp()
        return (other.log_stds - self.log_stds + (ratio - 1) / 2).sum(-1)


class Mixed:
    """Choices and then numbers, independent of each other."""

    def __init__(self, inputs: Tensor, sizes: list[int]) -> None:
        self._count = len(sizes)
        self.choices = Categorical(inputs[:, : sum(sizes)], sizes)
        self.numbers = Gaussian(inputs[:, sum(sizes) :])

    def log_prob(self, actions: Tensor) -> Tensor:
        choices, numbers = actions[:, : self._count].long(), actions[:, self._count :]
        return self.choices.log_prob(choices) + self.numbers.log_prob(numbers)

    def entropy(self) -> Tensor:
        return self.choices.entropy() + self.numbers.entropy()

    def kl(self, other: "Distribution") -> Tensor:
        """KL(self, other)."""
        assert isinstance(other, Mixed)
        return self.choices.kl(other.choices) + self.numbers.kl(other.numbers)


Distribution = Categorical | Gaussian | Mixed


def distribution_for(actions: Actions, inputs: Tensor) -> Distribution:
    if not actions.sizes:
        return Gaussian(inputs)
    return Mixed(inputs, actions.sizes) if actions.log_stds else Categorical(inputs, actions.sizes)
