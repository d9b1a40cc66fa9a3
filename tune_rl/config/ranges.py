"""The values that one key is searched over, and numbers as people write them."""

import math
import re
from dataclasses import dataclass
from typing import Any

from tune_rl.errors import ConfigError, did_you_mean

KINDS = ("uniform", "loguniform", "randint", "lograndint", "choice", "grid")

INTEGER = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+(_\d+)*\.?(\d+(_\d+)*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
COMMA_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)+(\.\d+)?([eE][-+]?\d+)?")
COMMA_HINT = "Write numbers with a decimal point and no commas, like 0.001 or 100_000."


@dataclass(frozen=True)
class Range:
    """`values` is (low, high), or the options of a choice or grid. As in Tune, an integer range
    leaves out `high`."""

    kind: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, key: str, kind: str, values: Any) -> "Range":
        if kind not in KINDS:
            raise ConfigError(f"{key}: {kind!r} is no kind of range.{did_you_mean(kind, KINDS)}")
        if not isinstance(values, list | tuple) or not values:
            raise ConfigError(f"{key}: {kind} takes a list of values, not {values!r}.")
        if kind in ("choice", "grid"):
            return cls(kind, tuple(values))
        bounds = [as_number(value, key) for value in values]
        if len(bounds) != 2 or not all(_is_finite_number(bound) for bound in bounds):
            hint = " Is there a decimal comma?" if len(bounds) > 2 else ""
            raise ConfigError(f"{key}: {kind} takes two numbers, not {list(values)}.{hint}")
        low, high = bounds
        if low > high:
            raise ConfigError(f"{key}: the range {bounds} is reversed. Write [{high}, {low}].")
        if low == high:
            raise ConfigError(f"{key}: the range {bounds} is empty. Give a fixed value instead.")
        if kind.startswith("log") and low <= 0:
            raise ConfigError(f"{key}: a log range must start above 0, not at {low}.")
        if not kind.endswith("int"):
            return cls(kind, (float(low), float(high)))
        if low != int(low) or high != int(high):
            raise ConfigError(f"{key}: {kind} takes whole numbers, not {bounds}.")
        return cls(kind, (int(low), int(high)))

    @property
    def is_numeric(self) -> bool:
        return self.kind not in ("choice", "grid")

    @property
    def is_integer(self) -> bool:
        return self.kind.endswith("int")

    @property
    def is_log(self) -> bool:
        return self.kind.startswith("log")

    @property
    def extremes(self) -> tuple[Any, ...]:
        """The lowest and highest value, or every option."""
        return (self.values[0], self.values[1] - 1) if self.is_integer else self.values

    def at(self, position: float) -> Any:
        """The value at `position` in [0, 1]. A uniform position gives a sample of the range."""
        position = min(max(float(position), 0.0), 1.0)
        if not self.is_numeric:
            return self.values[min(int(position * len(self.values)), len(self.values) - 1)]
        low, high = self.values
        value = low * (high / low) ** position if self.is_log else low + (high - low) * position
        return self.clip(math.floor(value) if self.is_integer else value)

    def position(self, value: float) -> float:
        """The inverse of `at`, for a numeric range."""
        low, high = self.values
        value = self.clip(value) + (0.5 if self.is_integer else 0)
        if self.is_log:
            return math.log(value / low) / math.log(high / low)
        return float((value - low) / (high - low))

    def clip(self, value: float) -> float:
        lowest, highest = self.extremes
        clipped = min(max(value, lowest), highest)
        return int(clipped) if self.is_integer else float(clipped)

    def joined(self, other: "Range") -> "Range":
        """The range of this kind that also holds `other`, where there is one."""
        if self.is_numeric and other.is_numeric:
            ends = self.values + other.values
            return Range(self.kind, (min(ends), max(ends)))
        if self.is_numeric or other.is_numeric:
            return self
        return Range(self.kind, (*self.values, *(v for v in other.values if v not in self.values)))

    def __str__(self) -> str:
        if not self.is_numeric:
            return f"{self.kind} of {', '.join(map(str, self.values))}"
        lowest, highest = self.extremes
        scale = "log-uniform" if self.is_log else "uniform"
        if self.is_integer:
            return f"{scale} whole numbers, {lowest} to {highest}"
        return f"{scale}, {lowest:g} to {highest:g}"


def as_number(value: Any, key: str) -> Any:
    """The number that a string spells; any other value comes back unchanged."""
    if not isinstance(value, str):
        return value
    text = value.strip().replace("\N{MINUS SIGN}", "-")
    if COMMA_NUMBER.fullmatch(text):
        raise ConfigError(f"{key}: {value!r} holds a comma. {COMMA_HINT}")
    if len(text) > 100:  # no real number is this long, and int() refuses very long ones
        return value
    if INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else value


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
