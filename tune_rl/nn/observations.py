"""Observations as the one array that a batch holds."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from tune_rl.errors import ConfigError

ACTION_MASK = "action_mask"
_LARGEST_WITHOUT_ORIGIN = 1e4  # up to here, float32 resolves a thousandth

Space = gym.Space[Any]
Path = tuple[Any, ...]  # keys and indices

LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
USE_SUPPORTED = "Use Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
_BYTES = (np.dtype(np.uint8), np.dtype(np.bool_))


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The spaces inside Dicts and Tuples, in the order in which Gymnasium flattens them."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


class BoxPart(NamedTuple):
    columns: slice  # in the flattened observation
    shape: tuple[int, ...]  # of one frame
    is_pixels: bool
    frames: int = 1


class RowLayout:
    """What a batch holds for each observation, and a network reads."""

    size: int  # without the mask
    mask_size: int
    model_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    boxes: list[BoxPart]
    is_box: bool  # one Box, which keeps its shape
    is_pixels: bool  # whether the environment's observation is one Box of pixels

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.size + self.mask_size,) if self.mask_size else self.model_shape

    @property
    def model_space(self) -> spaces.Box:
        low, high = (0.0, 1.0) if self.is_pixels and self.is_box else (-np.inf, np.inf)
        return spaces.Box(low, high, self.model_shape, np.float32)


class ObservationEncoder(RowLayout):
    """Turns an observation into an array of `shape` and `dtype`.

    A Box keeps its shape, and stays uint8 if it is. Anything else is flattened to float32, with
    discrete values one-hot. A Dict's `action_mask` becomes the last `mask_size` entries of a flat
    array, so that it travels wherever the observation does; the model sees only `model_space`.
    """

    def __init__(self, space: Space, bools_as_floats: bool = False) -> None:
        for path, leaf in leaves(space):
            if not isinstance(leaf, LEAF_SPACES):
                raise ConfigError(
                    f"env: the observation space {leaf!r} is not supported. "
                    f"{_without_unsupported(space) if path else USE_SUPPORTED}"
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
        self.boxes, self._leaves = list(_boxes(space)), list(leaves(space))
        model_shape = (space.shape or (1,)) if self.is_box else (spaces.flatdim(space),)
        is_bytes = self.is_box and space.dtype in (_BYTES[:1] if bools_as_floats else _BYTES)
        self.dtype = np.dtype(np.uint8 if is_bytes else np.float32)
        self.is_pixels = self.is_box and self.boxes[0].is_pixels
        self.model_shape = model_shape
        self.size = math.prod(model_shape)
        # What is taken off each flattened observation before it becomes float32. See `origin_of`.
        self.origin: NDArray[np.float64] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether assigning an observation to a row of a batch is all the encoding it needs."""
        return self.is_box and not self.mask_size and self.origin is None

    def holds_dtype(self, values: Any) -> bool:
        """Whether an array can go into a row unchecked. Bytes cannot hold every number."""
        return self.dtype != np.uint8 or values.dtype in _BYTES

    def origin_of(self, obs: Any) -> NDArray[np.float64] | None:
        """An origin from a typical observation, if it has entries too large for float32.

        A timestamp of 1e12 would otherwise move in steps of 65,536.
        """
        values = self._values(obs).ravel()
        is_large = np.isfinite(values) & (np.abs(values, dtype=float) > _LARGEST_WITHOUT_ORIGIN)
        if np.can_cast(values.dtype, np.float32) or not is_large.any():
            return None
        return np.where(is_large, values, 0).astype(np.float64)

    def _values(self, obs: Any) -> NDArray[Any]:
        """Without the mask, and in the observation's own precision."""
        inner = obs[self.sole_key] if self.sole_key else obs
        if self.is_box:
            return _whole(self.space, np.asarray(inner))
        if type(self.space) is spaces.Discrete and isinstance(inner, int | np.integer):
            return self._one_hot(int(inner))
        parts = []
        for path, leaf in self._leaves:
            values = np.asarray(functools.reduce(operator.getitem, path, inner))
            if values.squeeze().shape != tuple(size for size in leaf.shape if size != 1):
                raise ValueError(f"a part has shape {values.shape}, not {leaf.shape}")
            parts.append(flat_rows(leaf, values.reshape(1, -1))[0])
        return np.concatenate(parts)

    def _one_hot(self, value: int) -> NDArray[np.float32]:
        """As `flat_rows` does, several times as fast."""
        place, row = value - int(self._leaves[0][1].start), np.zeros(self.size, np.float32)
        if not 0 <= place < self.size:
            raise _misfit(self.space, np.array(value))
        row[place] = 1
        return row

    def __call__(self, obs: Any) -> NDArray[Any]:
        """A new array, since environments may reuse theirs."""
        try:
            values = self._values(obs)
            if self.origin is not None:
                values = values - self.origin.reshape(values.shape)
            encoded = values.astype(self.dtype, order="C")
            mask = np.asarray(obs[ACTION_MASK], self.dtype) if self.mask_size else None
        except ConfigError:
            raise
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
            raise ConfigError(
                "action_mask: this policy was trained with masks, and has not learnt to avoid "
                "illegal actions. Call compute_single_action(obs, action_mask=...)."
            )
        if not self.mask_size:
            raise ConfigError("action_mask: this policy was trained without masks; leave it out.")
        is_whole = isinstance(obs, Mapping) and obs.keys() <= {self.sole_key, ACTION_MASK}
        named = {self.sole_key: obs} if self.sole_key and not is_whole else obs
        return {**named, ACTION_MASK: mask}


def flat_rows(leaf: Any, values: NDArray[Any]) -> NDArray[Any]:
    """A row of values for each observation, in their own precision. Discrete ones are one-hot."""
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return _whole(leaf, values)
    sizes = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)
    choices = values - np.ravel(leaf.start)
    columns = choices.astype(int)
    if not ((columns == choices) & (columns >= 0) & (columns < sizes)).all():
        raise _misfit(leaf, values)
    one_hot = np.zeros((len(values), sizes.sum()), np.float32)
    one_hot[np.arange(len(values))[:, None], columns + sizes.cumsum() - sizes] = 1
    return one_hot


def _whole(leaf: Any, values: NDArray[Any]) -> NDArray[Any]:
    """Values of a space of bytes are stored, or scaled, as bytes. So they must be such."""
    if leaf.dtype not in _BYTES or values.dtype in _BYTES:
        return values
    if not ((values >= 0) & (values <= 255) & (values % 1 == 0)).all():
        raise _misfit(leaf, values)
    return values


def _misfit(leaf: Any, values: NDArray[Any]) -> ConfigError:
    return ConfigError(
        f"env: the observation {values.squeeze()!s:.200} does not fit its space, {leaf}, and "
        "would be misread. Declare a space that holds it."
    )


def _without_unsupported(space: Any) -> str:
    """How to leave out those parts of a Dict or Tuple."""
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    kept = [
        key for key, part in parts if all(isinstance(leaf, LEAF_SPACES) for _, leaf in leaves(part))
    ]
    if not kept:
        return f"{USE_SUPPORTED} Gymnasium's TransformObservation can convert it."
    return f"To leave it out, add to wrappers: {{FilterObservation: {{filter_keys: {kept}}}}}"


def _boxes(space: Space) -> Iterator[BoxPart]:
    end = 0
    for _, leaf in leaves(space):
        start, end = end, end + spaces.flatdim(leaf)
        if isinstance(leaf, spaces.Box):
            is_pixels = bool(leaf.dtype == np.uint8 and leaf.high.max(initial=0) == 255)
            yield BoxPart(slice(start, end), leaf.shape, is_pixels)
