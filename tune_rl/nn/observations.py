"""Observations as the one array that a batch holds."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tune_rl.errors import ConfigError

ACTION_MASK = "action_mask"

Space = gym.Space[Any]


class ObservationEncoder:
    """Turns an observation into an array of `shape` and `dtype`.

    A Box keeps its shape, and stays uint8 if it is. Anything else is flattened to float32, with
    discrete values one-hot. A Dict's `action_mask` becomes the last `mask_size` entries of a flat
    array, so that it travels wherever the observation does; the model sees only `model_space`.
    """

    def __init__(self, space: Space) -> None:
        _refuse_unsupported(space)
        self.mask_size = 0
        self._sole_key: str | None = None
        if isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces and len(space) > 1:
            self.mask_size = spaces.flatdim(space[ACTION_MASK])
            rest = {key: part for key, part in space.items() if key != ACTION_MASK}
            self._sole_key = next(iter(rest)) if len(rest) == 1 else None
            space = rest[self._sole_key] if self._sole_key else spaces.Dict(rest)
        self._space = space
        self._is_box = isinstance(space, spaces.Box)
        model_shape = (space.shape or (1,)) if self._is_box else (spaces.flatdim(space),)
        is_bytes = self._is_box and space.dtype in (np.uint8, np.bool_)
        self.dtype: np.dtype[Any] = np.dtype(np.uint8 if is_bytes else np.float32)
        self.is_pixels = isinstance(space, spaces.Box) and is_bytes and space.high.max() == 255
        self.model_shape: tuple[int, ...] = model_shape
        self.size = math.prod(model_shape)
        self.shape = (self.size + self.mask_size,) if self.mask_size else model_shape
        # Assigning such an observation to a row of a batch is all the encoding that it needs.
        self.is_plain = self._is_box and not self.mask_size

    @property
    def model_space(self) -> spaces.Box:
        low, high = (0.0, 1.0) if self.is_pixels else (-np.inf, np.inf)
        return spaces.Box(low, high, self.model_shape, np.float32)

    def __call__(self, obs: Any) -> NDArray[Any]:
        """A new array, since environments may reuse theirs."""
        try:
            inner = obs[self._sole_key] if self._sole_key else obs
            encoded = np.array(
                inner if self._is_box else spaces.flatten(self._space, inner), self.dtype
            )
            mask = np.asarray(obs[ACTION_MASK], self.dtype) if self.mask_size else None
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ConfigError(
                f"env: the observation {obs!r:.200} does not fit {self._space}: {error}"
            ) from error
        if (encoded.shape or (1,)) != self.model_shape:
            raise ConfigError(
                f"env: an observation has shape {encoded.shape}, but its space has "
                f"{self.model_shape}."
            )
        if mask is None:
            return encoded.reshape(self.shape)
        return np.concatenate([encoded.ravel(), mask.ravel()])


def _refuse_unsupported(space: Space) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _refuse_unsupported(part)
    elif not isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        raise ConfigError(
            f"env: the observation space {space!r} is not supported. Use Box, Discrete, "
            "MultiDiscrete, MultiBinary, Tuple or Dict."
        )
