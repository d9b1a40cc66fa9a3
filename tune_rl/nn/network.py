"""Networks that train: weights, Adam's state and an optional target, on either back end."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tune_rl.nn.architecture import Architecture

Weights = dict[str, NDArray[Any]]

GROUPS = ("weights", "adam_mean", "adam_square", "target")  # the arrays that a network holds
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


class Network(ABC):
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.adam = np.zeros(3)  # learning rate, epsilon, largest gradient norm
        self.steps = 0

    @abstractmethod
    def update_target(self, tau: float = 1.0) -> None:
        """Move the target network this share of the way to the weights."""

    @abstractmethod
    def views(self, group: str) -> Mapping[str, Any]:
        """The live arrays or tensors of one of `GROUPS`."""

    @abstractmethod
    def copy_out(self, view: Any) -> NDArray[Any]: ...

    @abstractmethod
    def copy_in(self, view: Any, array: NDArray[Any]) -> None: ...


class Networks(dict[str, Network]):
    """A policy's networks by name. If there are several, each array's name starts `network/`."""

    def _views(self, group: str) -> dict[str, tuple[Network, Any]]:
        return {
            f"{key}/{name}" if len(self) > 1 else name: (network, view)
            for key, network in self.items()
            if group != "target" or network.architecture.has_target
            for name, view in network.views(group).items()
        }

    def read(self, group: str) -> Weights:
        return {name: owner.copy_out(view) for name, (owner, view) in self._views(group).items()}

    def write(self, group: str, arrays: Weights) -> None:
        views = self._views(group)
        for name in sorted(views.keys() | arrays.keys()):
            own = tuple(views[name][1].shape) if name in views else "absent"
            given = np.shape(arrays[name]) if name in arrays else "absent"
            if own != given:
                raise ValueError(
                    f"{name} is {own} in this model, but {given} in the {group} given."
                )
        for name, (owner, view) in views.items():
            owner.copy_in(view, arrays[name])
