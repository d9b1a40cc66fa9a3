"""Observations as the one array that a batch holds."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tune_rl.errors import ConfigError, ConfigWarning

ACTION_MASK = "action_mask"
_LARGEST_WITHOUT_ORIGIN = 1e4  # up to here, float32 resolves a thousandth

Space = gym.Space[Any]
Path = tuple[Any, ...]  # keys and indices

LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The spaces inside Dicts and Tuples, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


class BoxPart(NamedTuple):
    columns: slice  # in the flattened observation
    shape: tuple[int, ...]
    is_pixels: bool


class ObservationEncoder:
    """Turns an observation into an array of `shape` and `dtype`.

    A Box keeps its shape, and stays uint8 if it is. Anything else is flattened to float32, with
    discrete values one-hot. A Dict's `action_mask` becomes the last `mask_size` entries of a flat
    array, so that it travels wherever the observation does; the model sees only `model_space`.
    """

    def __init__(self, space: Space) -> None:
        for _, leaf in leaves(space):
            if not isinstance(leaf, LEAF_SPACES):
                raise ConfigError(
                    f"env: the observation space {leaf!r} is not supported. Use Box, Discrete, "
                    "MultiDiscrete, MultiBinary, Tuple or Dict."
                )
        self.mask_size = 0
        self.sole_key: str | None = None
        if isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces and len(space) > 1:
            self.mask_size = spaces.flatdim(space[ACTION_MASK])
            rest = {key: part for key, part in space.items() if key != ACTION_MASK}
            self.sole_key = next(iter(rest)) if len(rest) == 1 else None
            space = rest[self.sole_key] if self.sole_key else spaces.Dict(rest)
        self.space = space
        self.is_box = isinstance(space, spaces.Box)
        self.boxes = list(_boxes(space))
        model_shape = (space.shape or (1,)) if self.is_box else (spaces.flatdim(space),)
        is_bytes = self.is_box and space.dtype in (np.uint8, np.bool_)
        self.dtype: np.dtype[Any] = np.dtype(np.uint8 if is_bytes else np.float32)
        self.is_pixels = self.is_box and self.boxes[0].is_pixels
        self.model_shape: tuple[int, ...] = model_shape
        self.size = math.prod(model_shape)
        self.shape = (self.size + self.mask_size,) if self.mask_size else model_shape
        # What is taken off each flattened observation before it becomes float32. See `origin_of`.
        self.origin: NDArray[np.float64] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether assigning an observation to a row of a batch is all the encoding it needs."""
        return self.is_box and not self.mask_size and self.origin is None

    def origin_of(self, obs: Any) -> NDArray[np.float64] | None:
        """An origin from a typical observation, if it has entries too large for float32.

        A timestamp of 1e12 would otherwise move in steps of 65,536.
        """
        values = self._values(obs).ravel()
        is_large = np.isfinite(values) & (np.abs(values, dtype=float) > _LARGEST_WITHOUT_ORIGIN)
        if values.dtype.itemsize <= 4 or not is_large.any():
            return None
        return np.where(is_large, values, 0).astype(np.float64)

    def _values(self, obs: Any) -> NDArray[Any]:
        """Without the mask, and in the observation's own precision."""
        inner = obs[self.sole_key] if self.sole_key else obs
        return np.asarray(inner if self.is_box else spaces.flatten(self.space, inner))

    @property
    def model_space(self) -> spaces.Box:
        low, high = (0.0, 1.0) if self.is_pixels else (-np.inf, np.inf)
        return spaces.Box(low, high, self.model_shape, np.float32)

    def __call__(self, obs: Any) -> NDArray[Any]:
        """A new array, since environments may reuse theirs."""
        try:
            values = self._values(obs)
            if self.origin is not None:
                values = values - self.origin.reshape(values.shape)
            encoded = values.astype(self.dtype, order="C")
            mask = np.asarray(obs[ACTION_MASK], self.dtype) if self.mask_size else None
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ConfigError(
                f"env: the observation {obs!r:.200} does not fit {self.space}: {error}"
            ) from error
        if (encoded.shape or (1,)) != self.model_shape:
            raise ConfigError(
                f"env: an observation has shape {encoded.shape}, but its space has "
                f"{self.model_shape}."
            )
        if mask is None:
            return encoded.reshape(self.shape)
        if mask.size != self.mask_size:
            raise ConfigError(f"env: an action_mask has {mask.size} entries, not {self.mask_size}.")
        return np.concatenate([encoded.ravel(), mask.ravel()])

    def with_mask(self, obs: Any, mask: Any) -> Any:
        """An observation that holds its mask, from one that may have come apart from it."""
        if mask is None:
            if not self.mask_size or (isinstance(obs, Mapping) and ACTION_MASK in obs):
                return obs
            warnings.warn(
                "This policy was trained with action masks, and now takes every action as legal. "
                "Pass the legal ones as compute_single_action(obs, action_mask=...).",
                ConfigWarning,
                stacklevel=3,
            )
            mask = np.ones(self.mask_size)
        if not self.mask_size:
            raise ConfigError("action_mask: this policy was trained without masks; leave it out.")
        is_whole = isinstance(obs, Mapping) and obs.keys() <= {self.sole_key, ACTION_MASK}
        named = {self.sole_key: obs} if self.sole_key and not is_whole else obs
        return {**named, ACTION_MASK: mask}


def _boxes(space: Space) -> Iterator[BoxPart]:
    end = 0
    for _, leaf in leaves(space):
        start, end = end, end + spaces.flatdim(leaf)
        if isinstance(leaf, spaces.Box):
            is_pixels = bool(leaf.dtype == np.uint8 and leaf.high.max(initial=0) == 255)
            yield BoxPart(slice(start, end), leaf.shape, is_pixels)
