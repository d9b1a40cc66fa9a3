"""Reads Tune's search domains as ranges, whose bounds and types can be relied on."""

from collections.abc import Mapping
from typing import Any

from ray import tune
from ray.tune.search.sample import (
    Categorical,
    Domain,
    Float,
    Function,
    Integer,
    LogUniform,
    Quantized,
    Uniform,
)

from tune_rl.config.dicts import flatten
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError


def domain_of(span: Range, is_inherited: bool = False) -> Domain:
    """PBT samples a domain that `is_inherited` at the start, and never mutates it."""
    domain = getattr(tune, span.kind)(*span.values) if span.is_numeric else tune.choice(span.values)
    domain.is_inherited = is_inherited
    return domain  # type: ignore[no-any-return]


def inherited_keys(space: Mapping[str, Any]) -> set[str]:
    leaves = flatten(space, is_leaf=is_searched)
    return {key for key, value in leaves.items() if getattr(value, "is_inherited", False)}


def is_searched(value: Any) -> bool:
    return isinstance(value, Domain) or (isinstance(value, dict) and set(value) == {"grid_search"})


def split_space(space: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Range]]:
    """The fixed values and the ranges of a Tune search space, each by dotted key."""
    fixed: dict[str, Any] = {}
    ranges: dict[str, Range] = {}
    for key, value in flatten(space, is_leaf=is_searched).items():
        if isinstance(value, Range):
            ranges[key] = value
        elif is_searched(value):
            ranges[key] = range_of(key, value)
        elif _holds_domain(value):
            raise ConfigError(
                f"{key}: a range inside a list cannot be searched here. Choose among whole lists "
                "or, for a schedule, search its dict form."
            )
        else:
            fixed[key] = value
    return fixed, ranges


def _holds_domain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(_holds_domain(item) for item in value)
    return is_searched(value)


def range_of(key: str, domain: Any) -> Range:
    if isinstance(domain, dict):
        return Range.parse(key, "grid", domain["grid_search"])
    if isinstance(domain, Categorical):
        return Range.parse(key, "choice", domain.categories)
    if isinstance(domain, Function):
        raise ConfigError(
            f"{key}: tune.sample_from is code, which a sweep cannot save for a resume or a "
            "scheduler mutate. List its values in tune.choice, or call tune.run."
        )
    sampler, steps = domain.get_sampler(), []
    if isinstance(sampler, Quantized):
        # Tune leaves `upper` out of whole numbers in steps of 1, and of no others.
        steps = [] if isinstance(domain, Integer) and sampler.q == 1 else [sampler.q]
        sampler = sampler.sampler
    if not (isinstance(domain, Float | Integer) and isinstance(sampler, Uniform | LogUniform)):
        raise ConfigError(
            f"{key}: use tune.uniform, loguniform, randint or lograndint, a quantised form of one, "
            "choice or grid_search here."
        )
    scale = "log" if isinstance(sampler, LogUniform) else ""
    kind = scale + ("randint" if isinstance(domain, Integer) else "uniform")
    if steps:
        kind = f"q{kind}"
    return Range.parse(key, kind, [domain.lower, domain.upper, *steps])
