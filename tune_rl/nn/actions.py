"""Action spaces: drawing actions from a network's outputs, and handing them to an environment.

`inputs` is [rows, size]: logits, then means, then log deviations. The head of the network gives
`outputs` of them, and `log_stds` more are parameters. `sample` takes the standard normals for its
numbers from `noise`, if that is given.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.nn.action_layout import ActionLayout
from tune_rl.nn.compiled.acting import (
    HALF_LOG_TWO_PI,
    sample_categorical,
    sample_gaussian,
    scale_and_clip,
)
from tune_rl.nn.compiled.random import Rng
from tune_rl.nn.observations import Space


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.T.copy().max(0)[:, None]  # numpy is slow to reduce short rows
    result: Floats = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return result


class Actions(ABC):
    def __init__(self, layout: ActionLayout) -> None:
        self.layout = layout
        self.sizes = layout.sizes  # of each choice that the network makes
        self.mask_size = sum(layout.sizes)
        self.log_stds = len(layout.low)
        self.outputs = self.mask_size + self.log_stds

    @abstractmethod
    def sample(self, inputs: Floats, rng: Rng, noise: Array | None = None) -> Array: ...

    @abstractmethod
    def greedy(self, inputs: Floats) -> Array: ...

    @abstractmethod
    def log_prob(self, inputs: Floats, actions: Array) -> Floats: ...

    @abstractmethod
    def for_env(self, actions: Array) -> Any:
        """A sequence with the environment's action for each row."""

    def from_env(self, actions: Sequence[Any]) -> Array:
        """The inverse of `for_env`. Raises ValueError for an action that is not in the space."""
        choices, numbers = self.layout.from_env(actions)
        return np.hstack([choices, numbers], dtype=np.float32) if self.log_stds else choices


class DiscreteActions(Actions):
    """One choice, as [rows]. With several in the layout, it is among all their combinations."""

    def __init__(self, layout: ActionLayout) -> None:
        super().__init__(layout)
        self.outputs = math.prod(layout.sizes)
        self.sizes = [self.outputs]
        self._is_plain, self._start = (
            isinstance(layout.space, spaces.Discrete),
            int(layout.starts[0]),
        )
        # [outputs, choices]: the layout's choices that each output stands for.
        self.combinations: Integers = np.indices(layout.sizes).reshape(-1, self.outputs).T
        firsts = np.cumsum([0, *layout.sizes[:-1]])
        self.mask_entries = self.combinations + firsts if len(firsts) > 1 else None

    def sample(self, inputs: Floats, rng: Rng, noise: Array | None = None) -> Array:
        return sample_categorical(inputs, rng)

    def greedy(self, inputs: Floats) -> Array:
        best: Array = inputs.argmax(1)
        return best

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        return log_softmax(inputs)[np.arange(len(actions)), actions]

    def for_env(self, actions: Array) -> Any:
        if self._is_plain:
            return (actions + self._start if self._start else actions).tolist()
        return self.layout.for_env(self.combinations[actions], None)

    def from_env(self, actions: Sequence[Any]) -> Array:
        return np.asarray(
            np.ravel_multi_index(tuple(super().from_env(actions).T), self.layout.sizes)
        )


class MultiDiscreteActions(Actions):
    """Independent choices, as [rows, choices]."""

    def _parts(self, inputs: Floats) -> list[Floats]:
        return [part.copy() for part in np.split(inputs, np.cumsum(self.sizes), 1)[:-1]]

    def sample(self, inputs: Floats, rng: Rng, noise: Array | None = None) -> Array:
        return np.stack([sample_categorical(part, rng) for part in self._parts(inputs)], 1)

    def greedy(self, inputs: Floats) -> Array:
        return np.stack([part.argmax(1) for part in self._parts(inputs)], 1)

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        rows = np.arange(len(actions))
        parts = zip(self._parts(inputs), actions.T, strict=True)
        total: Floats = np.sum([log_softmax(part)[rows, taken] for part, taken in parts], 0)
        return total

    def for_env(self, actions: Array) -> Any:
        return self.layout.for_env(actions, None)


class BoxActions(Actions):
    """Numbers from a diagonal Gaussian, as [rows, numbers]."""

    def __init__(self, layout: ActionLayout) -> None:
        super().__init__(layout)
        space, self.bounded = layout.space, layout.bounded
        self._is_plain = isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64)
        dtype = space.dtype if self._is_plain else float
        self._shape = (-1, *(space.shape or ()))
        self._low, self._high = layout.low.astype(dtype), layout.high.astype(dtype)
        self._centre, self._radius = layout.centre, layout.radius

    def sample(self, inputs: Floats, rng: Rng, noise: Array | None = None) -> Array:
        if noise is None:
            return sample_gaussian(inputs, rng)
        actions: Array = inputs[:, : self.log_stds] + np.exp(inputs[:, self.log_stds :]) * noise
        return actions.astype(np.float32)

    def greedy(self, inputs: Floats) -> Array:
        return inputs[:, : self.log_stds].copy()

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        means, log_stds = np.split(inputs, 2, 1)
        z_scores = (actions - means) * np.exp(-log_stds)
        result: Floats = -(0.5 * z_scores**2 + log_stds + HALF_LOG_TWO_PI).sum(1)
        return result

    def for_env(self, actions: Array) -> Any:
        scaled = scale_and_clip(actions, self._centre, self._radius, self._low, self._high)
        return scaled.reshape(self._shape) if self._is_plain else self.layout.for_env(None, scaled)


class MixedActions(Actions):
    """Choices and then numbers, as float32 [rows, choices + numbers]."""

    def __init__(self, layout: ActionLayout) -> None:
        super().__init__(layout)
        self._choices, self._numbers = MultiDiscreteActions(layout), BoxActions(layout)

    def _gaussian(self, inputs: Floats) -> Floats:
        return inputs[:, self.mask_size :].copy()

    def _split(self, actions: Array) -> tuple[Array, Array]:
        choices, numbers = np.split(actions, [len(self.sizes)], 1)
        return choices.astype(np.int64), numbers.copy()

    def sample(self, inputs: Floats, rng: Rng, noise: Array | None = None) -> Array:
        numbers = self._numbers.sample(self._gaussian(inputs), rng, noise)
        return np.hstack([self._choices.sample(inputs, rng), numbers], dtype=np.float32)

    def greedy(self, inputs: Floats) -> Array:
        numbers = self._numbers.greedy(self._gaussian(inputs))
        return np.hstack([self._choices.greedy(inputs), numbers], dtype=np.float32)

    def log_prob(self, inputs: Floats, actions: Array) -> Floats:
        choices, numbers = self._split(actions)
        of_numbers = self._numbers.log_prob(self._gaussian(inputs), numbers)
        return self._choices.log_prob(inputs, choices) + of_numbers

    def for_env(self, actions: Array) -> Any:
        (choices, numbers), layout = self._split(actions), self.layout
        scaled = scale_and_clip(numbers, layout.centre, layout.radius, layout.low, layout.high)
        return layout.for_env(choices, scaled)


def actions_for(space: Space, most_choices: int = 32) -> Actions:
    """With `most_choices` at 0, every integer Box is numbers."""
    layout = ActionLayout(space, most_choices)
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(layout)
    if not layout.sizes:
        return BoxActions(layout)
    return MixedActions(layout) if len(layout.low) else MultiDiscreteActions(layout)
