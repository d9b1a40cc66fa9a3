"""The values that one key is searched over, and numbers as people write them."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tune_rl.errors import ConfigError, did_you_mean

_NUMERIC = ("uniform", "loguniform", "randint", "lograndint")
KINDS = (*_NUMERIC, "choice", "grid", *(f"q{kind}" for kind in _NUMERIC))

INTEGER = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
_FLOAT = re.compile(r"[-+]?(\d+(_\d+)*\.?(\d+(_\d+)*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
COMMA_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)+(\.\d+)?([eE][-+]?\d+)?")
COMMA_HINT = "Write numbers with a decimal point and no commas, like 0.001 or 100_000."


@dataclass(frozen=True)
class Range:
    """`values` is (low, high), or the options of a choice or grid.

    As in Tune, an integer range leaves out `high`. One with a `step` holds only its multiples, and
    both ends are such.
    """

    kind: str
    values: tuple[Any, ...]
    step: float | None = None

    @classmethod
    def parse(cls, key: str, kind: str, values: Any) -> "Range":
        if kind not in KINDS:
            raise ConfigError(f"{key}: {kind!r} is no kind of range.{did_you_mean(kind, KINDS)}")
        if not isinstance(values, list | tuple) or not values:
            raise ConfigError(f"{key}: {kind} takes a list of values, not {values!r}.")
        if kind in ("choice", "grid"):
            return cls(kind, tuple(values))
        bounds = [as_number(value, key) for value in values]
        wanted = 3 if kind.startswith("q") else 2
        if len(bounds) != wanted or not all(_is_finite_number(bound) for bound in bounds):
            numbers = "low, high and a step" if wanted == 3 else "two numbers"
            hint = " Is there a decimal comma?" if len(bounds) > wanted else ""
            raise ConfigError(f"{key}: {kind} takes {numbers}, not {list(values)}.{hint}")
        if wanted == 3:
            return cls.parse(key, kind[1:], bounds[:2])._in_steps(key, bounds[2])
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

    def _in_steps(self, key: str, step: float) -> "Range":
        if step <= 0 or (self.is_integer and step != int(step)):
            wanted = "a whole number" if self.is_integer else "a number"
            raise ConfigError(f"{key}: the step must be {wanted} above 0, not {step}.")
        step = int(step) if self.is_integer else float(step)
        first, last = (round(end / step, 9) for end in self.values)
        low, high = _multiple(math.ceil(first), step), _multiple(math.floor(last), step)
        if low >= high:
            raise ConfigError(f"{key}: {list(self.values)} holds under two multiples of {step}.")
        return Range(self.kind, (low, high), step)

    @classmethod
    def from_dicts(cls, saved: Mapping[str, Mapping[str, Any]]) -> dict[str, "Range"]:
        """The ranges of `{key: span.to_dict()}`."""
        return {key: cls.parse(key, *item) for key, span in saved.items() for item in span.items()}

    def to_dict(self) -> dict[str, list[Any]]:
        """As a sweep file has it."""
        if self.step:
            return {f"q{self.kind}": [*self.values, self.step]}
        return {self.kind: list(self.values)}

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
        if self.is_integer and not self.step:
            return self.values[0], self.values[1] - 1
        return self.values

    @property
    def spacing(self) -> float:
        """Between neighbouring values of a numeric range; 0 if there are no gaps."""
        return self.step or int(self.is_integer)

    def at(self, position: float) -> Any:
        """The value at `position` in [0, 1]. A uniform position gives a sample of the range."""
        position = min(max(float(position), 0.0), 1.0)
        if not self.is_numeric:
            return self.values[min(int(position * len(self.values)), len(self.values) - 1)]
        low, high = self.values
        if self.step and not self.is_log:  # the ends are as likely as the others
            low, high = low - self.step / 2, high + self.step / 2
        value = low * (high / low) ** position if self.is_log else low + (high - low) * position
        return self.clip(math.floor(value) if self.is_integer and not self.step else value)

    def position(self, value: float) -> float:
        """The inverse of `at`, for a numeric range."""
        low, high = self.values
        value = self.clip(value) + (0.5 if self.is_integer and not self.step else 0)
        if self.is_log:
            return math.log(value / low) / math.log(high / low)
        return float((value - low) / (high - low))

    def holds(self, value: Any) -> bool:
        if not self.is_numeric:
            return value in self.values
        return type(value) in (int, float) and self.clip(value) == value

    def clip(self, value: float) -> float:
        lowest, highest = self.extremes
        clipped = min(max(value, lowest), highest)
        if self.step:
            clipped = _multiple(round(clipped / self.step), self.step)
        return int(clipped) if self.is_integer else float(clipped)

    def joined(self, other: "Range") -> "Range":
        """The range of this kind that also holds `other`, where there is one."""
        if self.is_numeric and other.is_numeric:
            ends = self.values + other.values
            step = self.step if self.step == other.step else None
            return Range(self.kind, (min(ends), max(ends)), step)
        if self.is_numeric or other.is_numeric:
            return self
        return Range(self.kind, (*self.values, *(v for v in other.values if v not in self.values)))

    def __str__(self) -> str:
        if not self.is_numeric:
            counts = Counter(map(str, self.values))  # a repeat makes an option likelier
            options = (text if n == 1 else f"{text} ({n} times)" for text, n in counts.items())
            return f"{self.kind} of {', '.join(options)}"
        lowest, highest = self.extremes
        scale = "log-uniform" if self.is_log else "uniform"
        if self.step:
            return f"{scale}, {lowest:g} to {highest:g} in steps of {self.step:g}"
        if self.is_integer:
            return f"{scale} whole numbers, {lowest} to {highest}"
        return f"{scale}, {lowest:g} to {highest:g}"


def positive_steps(name: str, steps: Any) -> int:
    """`steps` as an int, which lets users write 1e5."""
    try:
        if steps >= 1 and steps == int(steps) and not isinstance(steps, bool):
            return int(steps)
    except (TypeError, OverflowError):
        pass
    raise ConfigError(f"{name}: expected a positive whole number of steps, not {steps!r}.")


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


def _multiple(count: int, step: float) -> float:
    """3 times 0.1 is 0.3, as a user would write it."""
    return count * step if isinstance(step, int) else float(f"{count * step:.14g}")


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
