"""What the two back ends have in common: named weights over flat parameters, and Adam's state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tune_rl.batch import Batch
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.policy import Weights

Stats = dict[str, Any]

ALIGNMENT = 16  # floats in a cache line; matrix products are faster on whole lines


class Layout:
    """Where each named parameter lies in the flat vector."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self.starts: dict[str, int] = {}
        self.size = 0
        for name, shape in shapes.items():
            self.starts[name] = self.size
            self.size += aligned(math.prod(shape))

    def views(self, flat: Any) -> dict[str, Any]:
        return {
            name: flat[self.starts[name] : self.starts[name] + math.prod(shape)].reshape(shape)
            for name, shape in self.shapes.items()
        }


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Learner(ABC):
    """Runs and updates one policy's network."""

    backend: ClassVar[str]

    def __init__(self, has_target: bool) -> None:
        self.groups = ["weights", "adam_mean", "adam_square", *["target"] * has_target]
        self.adam: Array = np.zeros(3)  # learning rate, epsilon, largest gradient norm
        self.steps = 0

    @abstractmethod
    def action_outputs(
        self, obs: Array, state: Floats | None, noise: Rng | None
    ) -> tuple[Floats, Floats | None]:
        """Q-values or distribution inputs, and the next state. `noise` is for a noisy network."""

    @abstractmethod
    def update(self, batch: Batch, minibatches: Integers | None) -> Stats:
        """One update on each line of row numbers, or on the whole batch. Returns mean stats."""

    def predict(self, obs: Array, state: Floats | None) -> tuple[Floats, Floats, Floats | None]:
        """Actor-critic: distribution inputs, values and the next state."""
        raise NotImplementedError

    def explore(self, obs: Array, epsilons: Array, rng: Rng) -> Integers:
        """Q-learning: epsilon-greedy actions, from a network with its noise on if it has any."""
        raise NotImplementedError

    def td_errors(self, batch: Batch) -> Floats:
        """Q-learning: errors against the online network, which is the only one workers have."""
        raise NotImplementedError

    def update_target(self) -> None:
        self.write("target", self.read("weights"))

    @abstractmethod
    def _views(self, group: str) -> Mapping[str, Any]:
        """The live arrays or tensors of one of `groups`."""

    @abstractmethod
    def _copy_out(self, view: Any) -> Array: ...

    @abstractmethod
    def _copy_in(self, view: Any, array: Array) -> None: ...

    def read(self, group: str) -> Weights:
        return {name: self._copy_out(view) for name, view in self._views(group).items()}

    def write(self, group: str, arrays: Weights) -> None:
        views = self._views(group)
        for name in sorted(views.keys() | arrays.keys()):
            own = tuple(views[name].shape) if name in views else "absent"
            given = np.shape(arrays[name]) if name in arrays else "absent"
            if own != given:
                raise ValueError(
                    f"{name} is {own} in this model, but {given} in the {group} given."
                )
        for name, view in views.items():
            self._copy_in(view, arrays[name])
