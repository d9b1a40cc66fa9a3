"""Any fixed-size action space as a row of choices and a row of numbers, and the way back."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tune_rl.arrays import Array
from tune_rl.errors import ConfigError
from tune_rl.nn.observations import LEAF_SPACES, USE_SUPPORTED, Path, Space, leaves

_OPEN_BOUND = 2**31 - 1  # an integer Box keeps an infinite bound as its dtype's last value
_OPEN_FLOAT = 1e18
_LARGEST_EXACT = 2**53


class Part(NamedTuple):
    """A leaf of the action space."""

    path: Path
    space: Any
    is_choice: bool
    columns: slice  # among the choices, or else among the numbers

    @property
    def is_rounded(self) -> bool:
        return not self.is_choice and self.space.dtype.kind != "f"


class ActionLayout:
    """Choice i is one of `sizes[i]`, counted from 0, and the environment's count from `starts[i]`.

    Number i stands for `centre[i] + radius[i] * number`, so -1 and 1 are its bounds if both are
    finite. An integer Box is choices if no entry has over `most_choices`, and else rounded numbers.
    """

    def __init__(self, space: Space, most_choices: int) -> None:
        self.space = space
        self.parts: list[Part] = []
        choices: list[tuple[int, int]] = []
        numbers: list[tuple[float, ...]] = []
        for path, leaf in leaves(space):
            if not isinstance(leaf, LEAF_SPACES):
                raise ConfigError(
                    f"env: the action space {leaf!r} is not supported. {USE_SUPPORTED} "
                    "Gymnasium's TransformAction can convert to it."
                )
            own = _choices(leaf, most_choices)
            first = len(choices) if own else len(numbers)
            columns = slice(first, first + math.prod(leaf.shape or ()))
            self.parts.append(Part(path, leaf, bool(own), columns))
            choices += own
            if isinstance(leaf, spaces.Box) and not own:
                numbers += _numbers(leaf)
        if not (choices or numbers):
            raise ConfigError(f"env: the action space {space!r} is empty.")
        self.sizes = [size for size, _ in choices]
        self.starts = np.array([start for _, start in choices], np.int64)
        table = np.array(numbers, float).reshape(-1, 5).T.copy()
        self.low, self.high, self.centre, self.radius, bounded = table
        self.bounded = bool(bounded.all())

    @property
    def first_numbers(self) -> Array:
        """Where each number starts: at 0, unless its only bound would clip nearly all of those."""
        is_open = (self.centre == 0) & (self.radius == 1)
        inside = np.where(self.low > 0, self.low + 1, np.where(self.high < 0, self.high - 1, 0))
        return np.where(is_open, inside, 0)

    def for_env(self, choices: Array | None, numbers: Array | None) -> Any:
        """An action for each row. `numbers` are already in the environment's units."""
        choices = None if choices is None else choices + self.starts
        values = []
        for part in self.parts:
            source = choices if part.is_choice else numbers
            assert source is not None
            own = source[:, part.columns].reshape(len(source), *part.space.shape)
            own = (own.round() if part.is_rounded else own).astype(part.space.dtype)
            if isinstance(part.space, spaces.Discrete):
                values.append(own.tolist())
            else:  # a Box of shape () holds arrays too
                values.append(own if part.space.shape else list(map(np.asarray, own)))
        return _nested(self.space, iter(values), len(values[0]))

    def from_env(self, actions: Sequence[Any]) -> tuple[Array, Array]:
        """Their choices, and their numbers within the bounds. Raises ValueError for a misfit."""
        choices, numbers = (np.zeros((len(actions), len(each))) for each in (self.sizes, self.low))
        try:
            for part in self.parts:
                own = [functools.reduce(operator.getitem, part.path, each) for each in actions]
                target = (choices if part.is_choice else numbers)[:, part.columns]
                target[:] = np.reshape(own, target.shape)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"the actions do not fit {self.space}: {error}") from None
        choices -= self.starts
        fits = ((choices % 1 == 0) & (choices >= 0) & (choices < self.sizes)).all(1)
        if not (fits := fits & np.isfinite(numbers).all(1)).all():
            raise ValueError(f"{actions[fits.argmin()]!s:.80} is not an action of {self.space}.")
        scaled = (numbers.clip(self.low, self.high) - self.centre) / np.maximum(self.radius, 1e-30)
        return choices.astype(np.int64), scaled.astype(np.float32)


def _choices(leaf: Space, most_choices: int) -> list[tuple[int, int]]:
    """Each entry's size and start; none for numbers."""
    if isinstance(leaf, spaces.Discrete):
        return [(int(leaf.n), int(leaf.start))]
    if isinstance(leaf, spaces.MultiDiscrete):
        return list(zip(leaf.nvec.ravel().tolist(), leaf.start.ravel().tolist(), strict=True))
    if isinstance(leaf, spaces.MultiBinary):
        return [(2, 0)] * math.prod(leaf.shape)
    assert isinstance(leaf, spaces.Box)
    if leaf.low.dtype.kind == "f":
        return []
    choices = [(high - low + 1, int(low)) for low, high in _bounds(leaf)]
    return choices if all(size <= most_choices for size, _ in choices) else []


def _numbers(box: spaces.Box) -> Iterator[tuple[float, ...]]:
    """Each entry's bounds, centre and radius, and whether both bounds are finite."""
    for low, high in _bounds(box):
        if box.low.dtype.kind == "f":
            # People write "unbounded" as a dtype's largest number, or as something like 1e30.
            largest = min(float(np.finfo(box.low.dtype.name).max), _OPEN_FLOAT)
            bounded, margin = low > -largest and high < largest, 0.0
        else:
            bounded = low > -_OPEN_BOUND and high < _OPEN_BOUND
            margin = 0.5  # so that as much rounds to a bound as to any other value
            low, high = max(low, -_LARGEST_EXACT), min(high, _LARGEST_EXACT)
        centre, radius = ((high + low) / 2, (high - low) / 2 + margin) if bounded else (0, 1)
        yield low, high, centre, radius, bounded


def _bounds(box: spaces.Box) -> Iterator[tuple[Any, Any]]:
    """As Python's numbers, which do not overflow."""
    return zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True)


def _nested(space: Space, values: Iterator[Any], rows: int) -> Any:
    """`values` has the rows of each leaf in turn."""
    if isinstance(space, spaces.Dict):
        named = {key: _nested(part, values, rows) for key, part in space.items()}
        return [{key: column[row] for key, column in named.items()} for row in range(rows)]
    if isinstance(space, spaces.Tuple):
        columns = [_nested(part, values, rows) for part in space]
        return [tuple(column[row] for column in columns) for row in range(rows)]
    return next(values)
