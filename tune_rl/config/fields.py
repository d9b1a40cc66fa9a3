"""Field types that read numbers as people and searchers write them, and the base of a section."""

import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from tune_rl.config.keys import explain_unknown


def _number(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        raise ValueError(f"expected a number, got {value}")
    if isinstance(value, str):
        try:
            return int(value) if value.isdigit() else float(value)
        except ValueError:
            hint = " (write decimals with a point)" if "," in value else ""
            if value.startswith("lin_"):
                hint = (
                    f". For RL Zoo's linear decay, write {value.removeprefix('lin_')} and give the "
                    "key a schedule, as in lr_schedule: {shape: linear}"
                )
            raise ValueError(f"expected a number, got {value!r}{hint}") from None
    return value


Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Size = Annotated[int, Field(ge=1), BeforeValidator(_number)]


def _wrapper(entry: Any) -> Any:
    is_pair = isinstance(entry, dict) and len(entry) == 1
    name, arguments = next(iter(entry.items())) if is_pair else (entry, None)
    if not (isinstance(name, str) or callable(name)) or not isinstance(arguments, dict | None):
        raise ValueError(
            f"expected a name, or one with its arguments like {{TimeLimit: {{max_episode_steps: "
            f"200}}}}, got {entry!r:.80}"
        )
    return entry


Wrapper = Annotated[Any, AfterValidator(_wrapper)]


def describe(error: ValidationError) -> str:
    """One line a key. A union reports each of its members, of which the first is enough."""
    problems: dict[str, str] = {}
    for problem in error.errors():
        path = [str(part) for part in problem["loc"]]
        path = [part for part in path if part != "str" and not set(part) & set("<[")]
        cause = problem.get("ctx", {}).get("error")
        if cause:
            message = str(cause) or f"is refused, got {problem['input']!r:.80}"
        elif problem["type"] == "missing":
            message = "is required"
        elif type(problem["input"]).__module__.startswith("ray.tune.search"):
            message = "is a search space, which only tune.run and tune.Tuner resolve"
        else:
            message = f"{problem['msg'].removeprefix('Input ')}, got {problem['input']!r:.80}"
        problems.setdefault(".".join(path), message if message[-1] in ".?" else f"{message}.")
    return "\n".join(f"{key}: {message}" for key, message in problems.items())


class Section(BaseModel):
    """A group of keys. A field's docstring is its entry in the config reference."""

    # No `defer_build`: a user's subclass that is pickled by value would arrive half built.
    model_config = ConfigDict(
        frozen=True, arbitrary_types_allowed=True, use_attribute_docstrings=True
    )

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Along with what is wrong with the known ones, so that one message has it all."""
        known = cls.key_names()
        unknown = [key for key in given if key not in known] if isinstance(given, dict) else []
        if not unknown:
            return validate(given)
        problems: list[Any] = [
            {
                "type": "value_error",
                "loc": (str(key),),
                "input": given[key],
                "ctx": {"error": ValueError(explain_unknown(str(key), given[key], known))},
            }
            for key in unknown
        ]
        try:
            validate({key: value for key, value in given.items() if key in known})
        except ValidationError as error:
            problems += error.errors()
        raise ValidationError.from_exception_data(cls.__name__, problems)

    def to_dict(self) -> dict[str, Any]:
        """Every key as plain nested data, which parses back to an equal section."""
        return {
            field.alias or name: _plain(getattr(self, name))
            for name, field in type(self).model_fields.items()
            if hasattr(self, name)  # the defaults lack a key that is required
        }

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        return value.to_dict()
    if type(value) is list:
        return [_plain(item) for item in value]
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    return copy.copy(value) if isinstance(value, set) else value


class ScheduleShape(Section):
    """The searchable form of a schedule: a scale on a base value, over environment steps."""

    steps: Size
    """The step at which the scale reaches `final_scale`, and stays."""
    shape: Literal["constant", "linear", "cosine", "exponential", "step"] = "linear"
    """How the scale falls from 1 after the warm-up."""
    warmup_fraction: Annotated[Fraction, Field(lt=1)] = 0.0
    """The part of `steps` over which the scale rises from 0 to 1."""
    final_scale: NonNegative = 0.0
    """The scale at `steps`."""
    decay_fraction: Annotated[Fraction, Field(gt=0)] = 1.0
    """The last part of `steps` over which the scale falls. Until then it stays at 1."""

    @model_validator(mode="after")
    def _ratios_need_a_positive_end(self) -> Self:
        if self.shape in ("exponential", "step") and self.final_scale == 0:
            raise ValueError(f"shape {self.shape!r} needs a final_scale above 0")
        return self


def in_step_order(pairs: list[tuple[int, Any]]) -> list[list[Any]]:
    for (earlier, _), (later, _) in pairwise(pairs):
        if later <= earlier:
            raise ValueError(f"steps must increase, but {later} follows {earlier}")
    return [list(pair) for pair in pairs]


# The brackets mark a tag, which is left out of the key that an error names.
Schedule = Annotated[
    Annotated[ScheduleShape, Tag("<shape>")]
    | Annotated[
        list[tuple[Count, NonNegative]],
        Field(min_length=1),
        AfterValidator(in_step_order),
        Tag("<points>"),
    ],
    Discriminator(lambda value: "<shape>" if isinstance(value, dict | Section) else "<points>"),
]
