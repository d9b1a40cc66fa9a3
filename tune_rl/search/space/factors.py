"""What `explain` varies in a config: its rate, schedule and epsilons, and the other keys."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tune_rl.algorithms.lookup import config_class, training_function
from tune_rl.config.dicts import MISSING, covers
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.roles import Values
from tune_rl.search.space.changing import BaseConfig
from tune_rl.search.space.epsilon_changes import epsilon_factors
from tune_rl.search.space.priors import search_prior_of
from tune_rl.search.space.schedule_changes import length_factors, rate_factors, schedule_factors
from tune_rl.search.strategy.changes import Change, Factor, FactorSet, Priority

_STEP = 1 / 3  # of a range, on its own scale
_MIN_STEP = 0.1
_MAX_OPTIONS = 3


def factors_of(kept: BaseConfig, keys: Sequence[str] = ()) -> FactorSet:
    """The factors to vary; with `keys`, only those. Raises ConfigError for a fixed one."""
    search = kept.search
    count_ineffective_keys = search.count_ineffective_keys(kept.values)

    def is_valid(values: Values) -> bool:
        return search.count_ineffective_keys(values) <= count_ineffective_keys

    def usable(factor: Factor) -> Factor:
        others = (change for change in factor.changes if change.tried != factor.kept)
        distinct = {repr(c.tried): c for c in others if is_valid(c.apply(kept.values))}
        return replace(factor, changes=list(distinct.values()))

    is_function = bool(training_function(search.algorithm))
    families = (rate_factors, epsilon_factors, schedule_factors, length_factors)
    topics = [] if is_function else [usable(each) for family in families for each in family(kept)]
    topics = [factor for factor in topics if factor.changes]
    ranges = {key: span for key, span in search.ranges.items() if key not in ("env", "seed")}
    if keys:
        topics, ranges = _asked(kept, keys, topics, ranges)
    else:
        topics = [factor for factor in topics if factor.key != "timesteps"]
        ranges = {k: s for k, s in ranges.items() if not any(covers(f.key, k) for f in topics)}
    options_of = _along_range if keys or is_function else _back_to_default
    others = [usable(_factor(kept, key, options_of(kept, key, s))) for key, s in ranges.items()]
    for factor in others:
        if factor.key in keys and not factor.changes:
            raise ConfigError(f"keys: no other value of {factor.key} has an effect in this config.")
    factors = [factor for factor in (*topics, *others) if factor.changes]
    return FactorSet(kept.values, list(map(_first_of_each, factors)) if keys else factors, is_valid)


def _asked(
    kept: BaseConfig, keys: Sequence[str], topics: list[Factor], searched: Mapping[str, Range]
) -> tuple[list[Factor], dict[str, Range]]:
    """A key that the sweep has not searched is changed within the algorithm's own range."""
    search, ranges = kept.search, dict(searched)
    if not training_function(search.algorithm) and (own := search_prior_of(search.algorithm)):
        has_key = config_class(search.algorithm).has_key
        ranges = {k: s for k, s in own.ranges_for(search.steps).items() if has_key(k)} | ranges
    named = [name for factor in topics for name in (factor.key, factor.name)]
    for key in keys:
        if key not in named and not any(covers(key, other) for other in ranges):
            known = list(dict.fromkeys([*named, *ranges]))
            hint = did_you_mean(key, known) or f" It can change {', '.join(known)}."
            raise ConfigError(f"keys: explain knows no other values for {key!r}.{hint}")
    rest = [key for key in keys if key not in named]
    return (
        [factor for factor in topics if factor.key in keys or factor.name in keys],
        {key: span for key, span in ranges.items() if any(covers(each, key) for each in rest)},
    )


def _first_of_each(factor: Factor) -> Factor:
    """A small budget must reach every key that was asked for."""
    first, *others = factor.changes
    return replace(factor, changes=[replace(first, priority=Priority.ASKED), *others])


def _factor(kept: BaseConfig, key: str, options: Sequence[Any]) -> Factor:
    def change(value: Any, priority: Priority) -> Change:
        label = f"{value:.4g}" if isinstance(value, float) else str(value)
        return Change(
            label, value, kept.changing(lambda now: now.with_values({key: value})), priority
        )

    current = kept.in_force(key)
    priorities = [Priority.OTHER_KEY, *[Priority.LAST] * len(options)]
    return Factor(
        key, None if current is MISSING else current, list(map(change, options, priorities))
    )


def _back_to_default(kept: BaseConfig, key: str, span: Range) -> list[Any]:
    default = kept.search.in_force({}, key)  # missing for a key of `env_config`
    return _along_range(kept, key, span) if default is MISSING else [default]


def _along_range(kept: BaseConfig, key: str, span: Range) -> list[Any]:
    """First the default config's value, if that is another, and then the other ways to go."""
    current, default = kept.in_force(key), kept.search.in_force({}, key)
    if span.is_numeric and _is_number(current):
        options = _steps_in_range(span, current, default)
    else:
        options = [value for value in (default, *span.extremes) if value not in (current, MISSING)]
        if _is_number(current) and all(map(_is_number, options)):
            options.sort(key=lambda value: (value != default, abs(value - current)))
    return list({repr(value): value for value in options}.values())[:_MAX_OPTIONS]


def _steps_in_range(span: Range, current: float, default: Any) -> list[float]:
    """A value on each side that has room: the default's, or one that is a step away."""
    here = span.position(current)
    there = span.position(default) if _is_number(default) else here
    towards = 1 if here < 0.5 else -1
    first = span.at(here + towards * _STEP)
    if abs(there - here) >= _MIN_STEP:
        towards, first = (1 if there > here else -1), default
    second = span.at(here - towards * _STEP)
    return [first, second] if abs(span.position(second) - here) >= _MIN_STEP else [first]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
