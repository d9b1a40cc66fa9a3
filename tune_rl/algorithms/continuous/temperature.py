"""SAC's temperature. It is one number, so both back ends learn it here."""

import math

import numpy as np

from tune_rl.nn.compiled.mlp import BETA_1, BETA_2


class Temperature:
    """A learned factor on `initial_alpha`, so that a change of that key always takes effect."""

    def __init__(self) -> None:
        self.state = np.zeros(4)  # the factor's logarithm, Adam's two moments, and its steps

    @property
    def factor(self) -> float:
        return math.exp(self.state[0])

    def update(self, entropy: float, target_entropy: float, rate: float, epsilon: float) -> None:
        """A step of Adam on the loss `log(factor) * (entropy - target_entropy)`."""
        logarithm, mean, square, steps = self.state.tolist()
        grad, steps = entropy - target_entropy, steps + 1
        mean += (1 - BETA_1) * (grad - mean)
        square += (1 - BETA_2) * (grad * grad - square)
        deviation = math.sqrt(square / (1 - BETA_2**steps))
        logarithm -= rate * mean / (1 - BETA_1**steps) / (deviation + epsilon)
        self.state[:] = logarithm, mean, square, steps
