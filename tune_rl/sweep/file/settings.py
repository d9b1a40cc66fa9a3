"""A sweep's settings, checked, from the data of a sweep file."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import covers, flatten, merge, nest
from tune_rl.config.fields import (
    Count,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Section,
    Size,
    describe,
)
from tune_rl.config.ranges import KINDS, Range
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.registry import ALGORITHMS, algorithm_name

MAX_TRIALS = 10_000

_SCHEDULER_OPTIONS = {
    "none": (),
    "asha": ("grace_timesteps", "reduction_factor"),
    "pbt": ("interval", "quantile_fraction", "resample_probability"),
    "pb2": ("interval", "quantile_fraction"),
}

_Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_Text = BeforeValidator(lambda value: str(value).strip() if type(value) in (str, int) else value)


class SchedulerSettings(Section):
    type: Annotated[Literal["none", "asha", "pbt", "pb2"], _Word] = "none"
    grace_timesteps: Size | None = None
    reduction_factor: Positive | None = None
    interval: Size | None = None
    quantile_fraction: Fraction | None = None
    resample_probability: Fraction | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"type"}, exclude_none=True)

    @property
    def is_population(self) -> bool:
        return self.type in ("pbt", "pb2")

    @model_validator(mode="after")
    def _options_take_effect(self) -> Self:
        for option in self.options:
            if option not in _SCHEDULER_OPTIONS[self.type]:
                raise ValueError(f"{option} has no effect with type {self.type!r}")
        return self


class StopSettings(Section):
    score: Real | None = None
    plateau: Size | None = None
    min_gain: NonNegative = 0.0
    seconds: Positive | None = None
    iterations: Size | None = None


class Limits(Section):
    min: Real | None = None
    max: Real | None = None

    @property
    def ends(self) -> tuple[float | None, float | None]:
        return self.min, self.max

    @model_validator(mode="before")
    @classmethod
    def _is_a_mapping(cls, given: Any) -> Any:
        if not isinstance(given, dict | Limits):
            raise ValueError(f"takes limits, as in {{max: 0.1}}, not {given!r}")
        return given

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs a min or a max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}")
        return self


class Task(Section):
    env: Annotated[str, _Text] = ""
    env_config: dict[Any, Any] = Field(default={})

    def applied_to(self, config: Mapping[str, Any], sweep_env: str) -> dict[str, Any]:
        own = {"env_config": self.env_config} if self.env_config else {}
        return merge(config, {"env": self.env or sweep_env, **own})


class SweepSettings(Section):
    """The keys of a sweep file, which docs/sweeps.md describes."""

    name: Annotated[str, _Text] = ""
    algorithm: str | Annotated[list[str], Field(min_length=1)]
    env: Annotated[str, _Text]
    tasks: list[Task] = Field(default=[])
    imports: list[str] = Field(default=[])
    timesteps: Size = 100_000
    total_timesteps: Size | None = None
    trials: Size | None = None
    budget: Annotated[Positive, Field(ge=1, le=MAX_TRIALS)] | None = None
    share_replay: bool | Annotated[Literal["auto"], _Word] = "auto"
    seed: Count = 0
    metric: Annotated[str, _Text] = "score"
    mode: Annotated[Literal["max", "min"], _Word] = "max"
    constraints: dict[str, Limits] = Field(default={})
    scheduler: SchedulerSettings = SchedulerSettings.model_construct()
    searcher: Annotated[Literal["random", "optuna", "auto"], _Word] = "random"
    stop: StopSettings = StopSettings.model_construct()
    time_budget_s: Positive | None = None
    max_concurrent_trials: Size | None = None
    max_retries: Count = 2
    checkpoint_interval: Size | None = None
    storage: str | None = None
    tracking: dict[str, Any] = Field(default={})
    config: dict[str, Any] = Field(default={})
    space: dict[str, Range] | None = None
    points: list[dict[str, Any]] = Field(default=[])
    warm_start: str | None = None
    start_from: str | None = None
    baseline: str | None = None

    @field_validator("scheduler", mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"type": given or "none"} if isinstance(given, str) or given is False else given

    @field_validator("imports", mode="before")
    @classmethod
    def _from_one_path(cls, given: Any) -> Any:
        paths = [given] if isinstance(given, str | Path) else given
        if not isinstance(paths, list):
            return given
        return [str(path) if isinstance(path, Path) else path for path in paths]

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Raises ConfigError("dotted.key: cause")."""
        if not isinstance(given, Mapping):
            raise ConfigError("must hold keys and values, at least `env`.")
        # A key with nothing after it counts as left out.
        data = {key: value for key, value in nest(given, strict=True).items() if value is not None}
        data["algorithm"] = _algorithms(data.get("algorithm", "auto"))
        if isinstance(tasks := data.get("tasks"), list) and tasks and isinstance(tasks[0], dict):
            data.setdefault("env", tasks[0].get("env"))
        _read_space(data)
        has_total = "budget" in data or "total_timesteps" in data
        if _for_auto_only(data) or has_total or _has_no_search_settings(data):
            data.setdefault("searcher", "auto")
        if "env" in data.get("space", {}):
            data.setdefault("env", data["space"]["env"].values[0])
        for key in data.keys() - cls.model_fields.keys():
            if any(config_class(name).has_key(str(key)) for name in ALGORITHMS):
                raise ConfigError(f"{key}: is a config key, so it goes under `config`.")
        try:
            settings = cls.model_validate(data)
        except ValidationError as error:
            raise ConfigError(describe(error)) from None
        settings._check()
        return settings

    def updated(self, **changes: Any) -> Self:
        return self.parse(self.to_dict() | changes)

    @property
    def algorithms(self) -> list[str]:
        return self.algorithm if isinstance(self.algorithm, list) else [self.algorithm]

    @property
    def is_auto(self) -> bool:
        return self.searcher == "auto"

    @property
    def ranges(self) -> dict[str, Range]:
        return self.space or {}

    @property
    def function_defaults(self) -> dict[str, Any]:
        """A training function's default config: the first point, and else each range's middle."""
        middles = {k: span.at(0.5 if span.is_numeric else 0) for k, span in self.ranges.items()}
        return middles | (self.points[0] if self.points else {})

    @property
    def grid(self) -> dict[str, Range]:
        return {key: span for key, span in self.ranges.items() if span.kind == "grid"}

    @property
    def grid_size(self) -> int:
        return math.prod(len(span.values) for span in self.grid.values())

    @property
    def total_trials(self) -> int:
        """With a budget, the most that there may be."""
        only_one_sample = self.grid or self.space == {}
        if not (self.trials or only_one_sample) and (self.budget or self.is_auto):
            return MAX_TRIALS
        return (self.trials or (1 if only_one_sample else 16)) * self.grid_size

    def _check(self) -> None:
        if self.total_trials > MAX_TRIALS:
            key = "space: the grid makes" if self.grid else "trials: that is"
            raise ConfigError(f"{key} more than the limit of {MAX_TRIALS:,} trials.")
        if self.searcher != "random" and self.grid:
            raise ConfigError(f"space.{next(iter(self.grid))}: a grid needs `searcher: random`.")
        if self.is_auto:
            if self.scheduler.type != "none":
                raise ConfigError("scheduler: `searcher: auto` prunes by itself. Leave it out.")
            for key in ("seed", "num_seeds"):
                if key in self.ranges:
                    raise ConfigError(f"space.{key}: `searcher: auto` chooses the seeds itself.")
        elif self.algorithm == "auto":
            raise ConfigError("algorithm: name one, since choosing it needs `searcher: auto`.")
        elif name := _for_auto_only(dict(self)):
            raise ConfigError(f"{name}: as given, it needs `searcher: auto`.")
        for task in self.tasks:
            for key in flatten({"env_config": task.env_config}):
                if key in self.ranges:
                    raise ConfigError(f"space.{key}: is also set by a task. Keep one of the two.")
        if self.grid and (self.points or self.warm_start):
            raise ConfigError("points: a grid has its own points. Add these to it instead.")
        if self.scheduler.is_population:
            name = self.scheduler.type
            if self.budget:
                raise ConfigError(f"budget: all of {name}'s trials run to the end. Set `trials`.")
            if self.constraints:
                raise ConfigError(f"constraints: {name} copies trials by their metric alone.")
            if self.searcher != "random":
                raise ConfigError(f"searcher: {name} does its own search. Leave searcher out.")
            if self.max_concurrent_trials:
                raise ConfigError(f"max_concurrent_trials: all of {name}'s trials take turns.")
            if self.checkpoint_interval:
                raise ConfigError(f"checkpoint_interval: {name} saves at scheduler.interval.")
            if self.config.get("config_schedule"):
                raise ConfigError(f"config.config_schedule: would undo the mutations of {name}.")
            if self.total_trials < 2:
                raise ConfigError(f"trials: {name} needs at least two.")
        if "env" in self.config or ("env" in self.ranges and "env" not in self.grid):
            raise ConfigError("env: belongs at the top of the file, or in `space` as a grid.")
        if "env" in self.grid and self.env not in self.grid["env"].values:
            raise ConfigError("env: is also searched in `space`. Keep one of the two.")
        fixed = flatten(self.config)
        for key in self.ranges:
            if any(covers(key, other) for other in fixed):
                raise ConfigError(f"space.{key}: is also fixed in config. Keep one of the two.")

    def to_dict(self) -> dict[str, Any]:
        """Plain data that parses back to equal settings."""
        data = super().to_dict()
        if self.space is not None:
            data["space"] = {key: span.to_dict() for key, span in self.space.items()}
        return data


def _algorithms(given: Any) -> str | list[str]:
    if str(given).strip().lower() == "auto":
        return "auto"
    listed = given if isinstance(given, list) else str(given).split(",")
    names = list(dict.fromkeys(algorithm_name(str(name).strip()) for name in listed))
    return names[0] if len(names) == 1 else names


def _for_auto_only(data: Mapping[str, Any]) -> str | None:
    """The key, if there is one, whose value no other searcher can take."""
    if data.get("algorithm") == "auto" or isinstance(data.get("algorithm"), list):
        return "algorithm"
    return "tasks" if data.get("tasks") else None


def _has_no_search_settings(data: Mapping[str, Any]) -> bool:
    """Whether nothing implies a searcher, as a grid, `stop` or a searched seed does."""
    if {"scheduler", "trials", "stop"} & set(data) or data.get("space") == {}:
        return False
    space = data.get("space", {})
    has_grid = any(span.kind == "grid" for span in space.values())
    return not (has_grid or {"seed", "num_seeds"} & set(space))


@contextmanager
def errors_in(path: Path | None) -> Iterator[None]:
    """Puts the name of the file, if there is one, before a ConfigError's message."""
    try:
        yield
    except ConfigError as error:
        if path is None:
            raise
        raise ConfigError(f"{path}: {error}") from None


def _read_space(data: dict[str, Any]) -> None:
    """Turns `space` into ranges by dotted key.

    Its fixed values go to `config`. The grids that `config` holds, as for `tune.run`, come to it.
    """
    for section in ("space", "config"):
        if not isinstance(data.get(section, {}), dict):
            raise ConfigError(f"{section}: must hold keys and values, not {data[section]!r}.")
    ranges: dict[str, Range] = {}
    if "config" in data:
        data["config"] = _without_grids(data["config"], "", ranges)
    if "space" not in data and not ranges:
        return
    for key, value in _space_entries(data.get("space", {}), ""):
        if key in ranges:
            raise ConfigError(f"space.{key}: is also a grid in config. Keep one of the two.")
        if isinstance(value, Range):
            ranges[key] = value
        else:
            fixed = nest({key: value}, strict=True)
            data["config"] = merge(data.get("config", {}), fixed, strict=True, prefix="config.")
    data["space"] = dict(sorted(ranges.items()))


def _without_grids(config: dict[str, Any], prefix: str, grids: dict[str, Range]) -> dict[str, Any]:
    kept = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        if not (isinstance(value, dict) and value):
            kept[name] = value
        elif set(value) == {"grid_search"}:
            grids[key] = Range.parse(f"config.{key}", "grid", value["grid_search"])
        elif rest := _without_grids(value, f"{key}.", grids):
            kept[name] = rest
    return kept


def _space_entries(space: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in space.items():
        key = f"{prefix}{name}"
        if isinstance(value, list | tuple):
            hint = did_you_mean(name, KINDS) if prefix else ""
            raise ConfigError(
                f"space.{key}: a list needs a kind of range, like {{choice: {list(value)}}}. "
                f"The kinds are {', '.join(KINDS)}.{hint}"
            )
        if value is None or value == {}:
            raise ConfigError(f"space.{key}: has no range.")
        if not isinstance(value, dict):
            yield key, value
            continue
        kinds = [kind for kind in value if _kind(kind) in KINDS]
        if not kinds:
            yield from _space_entries(value, f"{key}.")
        elif len(value) > 1:
            raise ConfigError(f"space.{key}: takes one kind of range, not {list(value)}.")
        else:
            yield key, Range.parse(f"space.{key}", _kind(kinds[0]), value[kinds[0]])


def _kind(name: Any) -> str:
    plain = str(name).lower().replace("_", "").replace("-", "")
    return "grid" if plain == "gridsearch" else plain
