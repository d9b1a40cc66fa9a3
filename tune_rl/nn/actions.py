"""Action spaces: drawing actions from a network's outputs, and handing them to an environment.

`inputs` is [rows, size]: logits, or means and then log deviations. The head of the network gives
`outputs` of them, and `log_stds` more are parameters.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.acting import (
    HALF_LOG_TWO_PI,
    sample_categorical,
    sample_gaussian,
    scale_and_clip,
)
from tune_rl.nn.compiled.jit import Array, Floats
from tune_rl.nn.compiled.random import Rng
from tune_rl.nn.observations import Space


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return result


class DiscreteActions:
    log_stds = 0

    def __init__(self, choices: int, start: int = 0) -> None:
        self.outputs, self._start = choices, start

    def sample(self, inputs: Floats, rng: Rng) -> Array:
        return sample_categorical(inputs, rng)

    def greedy(self, inputs: Floats) -> Array:
        best: Array = inputs.argmax(1)
        return best

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        return log_softmax(inputs)[np.arange(len(actions)), actions]

    def for_env(self, actions: Array) -> Any:
        return (actions + self._start if self._start else actions).tolist()


class MultiDiscreteActions:
    log_stds = 0

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        self._space = space
        self.sizes = [int(size) for size in space.nvec.ravel()]
        self.outputs = sum(self.sizes)

    def _parts(self, inputs: Floats) -> list[Floats]:
        return [part.copy() for part in np.split(inputs, np.cumsum(self.sizes)[:-1], 1)]

    def sample(self, inputs: Floats, rng: Rng) -> Array:
        return np.stack([sample_categorical(part, rng) for part in self._parts(inputs)], 1)

    def greedy(self, inputs: Floats) -> Array:
        return np.stack([part.argmax(1) for part in self._parts(inputs)], 1)

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        rows = np.arange(len(actions))
        parts = zip(self._parts(inputs), actions.T, strict=True)
        total: Floats = np.sum([log_softmax(part)[rows, taken] for part, taken in parts], 0)
        return total

    def for_env(self, actions: Array) -> Any:
        shaped = actions.reshape(-1, *self._space.shape) + self._space.start
        return shaped.astype(self._space.dtype)


class BoxActions:
    """A diagonal Gaussian. Where both bounds are finite, -1 and 1 stand for them."""

    def __init__(self, space: spaces.Box) -> None:
        self._shape = (-1, *space.shape)
        self._low, self._high = space.low.ravel().copy(), space.high.ravel().copy()
        self.outputs = self.log_stds = len(self._low)
        bounded = np.isfinite(self._low) & np.isfinite(self._high)
        low = np.where(bounded, self._low, -1).astype(float)
        high = np.where(bounded, self._high, 1).astype(float)
        self._centre, self._radius = (high + low) / 2, (high - low) / 2

    def sample(self, inputs: Floats, rng: Rng) -> Array:
        return sample_gaussian(inputs, rng)

    def sample_with(self, inputs: Floats, noise: Array) -> Array:
        """A sample from these standard normals."""
        actions: Array = inputs[:, : self.outputs] + np.exp(inputs[:, self.outputs :]) * noise
        return actions.astype(np.float32)

    def greedy(self, inputs: Floats) -> Array:
        return inputs[:, : self.outputs].copy()

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        means, log_stds = np.split(inputs, 2, 1)
        z_scores = (actions - means) * np.exp(-log_stds)
        result: Floats = -(0.5 * z_scores**2 + log_stds + HALF_LOG_TWO_PI).sum(1)
        return result

    def for_env(self, actions: Array) -> Any:
        scaled = scale_and_clip(actions, self._centre, self._radius, self._low, self._high)
        return scaled.reshape(self._shape)


Actions = DiscreteActions | MultiDiscreteActions | BoxActions


def actions_for(space: Space) -> Actions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscreteActions(space)
    if isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64):
        return BoxActions(space)
    raise ConfigError(
        f"env: the action space {space!r} is not supported. Use Discrete, MultiDiscrete, or a Box "
        "of float32 or float64."
    )
