"""Fits an algorithm's space, portfolio and moves to what the user has fixed, and to the task."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import covers, flatten, merge, nest, with_values
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.nn.images import find_images
from tune_rl.nn.observations import ObservationEncoder, leaves
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.search.space.algorithm_search import AlgorithmSearch
from tune_rl.search.space.checks import ineffective_ranges, typical_values, with_schedule_steps
from tune_rl.search.space.priors import search_prior_of
from tune_rl.search.space.run_specs import RunSpecs
from tune_rl.search.strategy.moves import within

# For a portfolio from vector observations, where these keys cost little time and memory.
_NOT_FOR_IMAGES = ("model", "buffer_size")


def fitted_search(
    algorithm: str,
    config: Mapping[str, Any],
    space: Mapping[str, Range] | None,
    steps: int,
    env_config: Mapping[Any, Any] | None = None,
    unseen: Sequence[str] = (),
    run_specs: RunSpecs | None = None,
) -> AlgorithmSearch:
    """Without a `space`, the algorithm's own is used. `env_config` is the first task's.

    `unseen` are keys that are fixed too, at values that are not known here. The environment then
    cannot be built, and so nothing is left out for its sake.
    """
    prior = search_prior_of(algorithm)
    if not prior:
        if space is None:
            raise ConfigError(f"space: is required, since {algorithm} has none of its own.")
        return AlgorithmSearch(algorithm, steps, dict(config), dict(space))
    moves = {}
    if space is None:
        on_task = merge(config, {"env_config": env_config or {}})
        on_task = with_schedule_steps(on_task, {}, steps)[0]
        taken = [*flatten(config), *unseen]
        if not unseen:
            run_spec = (run_specs or RunSpecs()).of(algorithm, on_task)
            of_grids = search_prior_of(algorithm, on_grids=True) if has_grids(run_spec) else None
            taken += _unsuited_keys(run_spec, knows_images=bool(of_grids))
            prior = of_grids or prior
        if "model.custom_model" in unseen:
            taken.append("model")
        space = _effective(algorithm, config, _free(prior.ranges_for(steps), taken), steps)
        moves = within(prior.moves, space)
    portfolio = [
        {key: value for key, value in values.items() if key in space and space[key].holds(value)}
        for values in (prior.for_steps(each, steps) for each in prior.portfolio)
    ]
    return AlgorithmSearch(algorithm, steps, dict(config), dict(space), portfolio, moves)


def on_one_core(
    algorithm: str, config: Mapping[str, Any], searched: Sequence[str]
) -> dict[str, Any]:
    """`auto` runs many small trials side by side, unless the user says otherwise."""
    prior = search_prior_of(algorithm)
    base = {"num_workers": 0} | (prior.base if prior else {})
    return with_values(config, _free(base, [*flatten(config), *searched]))


def _free(values: Mapping[str, Any], taken: Sequence[str]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if not any(covers(key, other) or covers(other, key) for other in taken)
    }


def has_grids(run_spec: RunSpec) -> bool:
    """Whether every policy sees images, and only such as get one small convolution by default."""
    encoders = (ObservationEncoder(each.observation_space) for each in run_spec.policies.values())
    images = [find_images(encoder, None) for encoder in encoders]
    return all(own and all(image.is_small for image in own) for own in images)


def _unsuited_keys(run_spec: RunSpec, knows_images: bool) -> list[str]:
    """The keys that have no effect with this environment or the user's model."""
    policies = run_spec.policies.values()
    keys: list[str] = []
    if not knows_images and any(len(each.observation_space.shape or ()) > 1 for each in policies):
        keys += _NOT_FOR_IMAGES
    if run_spec.config.model.custom_model:
        keys.append("model")
    actions = [leaf for each in policies for _, leaf in leaves(each.action_space)]
    if not any(isinstance(a, spaces.Box) and np.issubdtype(a.dtype, np.floating) for a in actions):
        keys += ["noise_correlation", "initial_std"]
    if run_spec.is_vector:
        keys.append("num_envs_per_worker")
    return keys


def _effective(
    algorithm: str, config: Mapping[str, Any], ranges: Mapping[str, Range], steps: int
) -> dict[str, Range]:
    """The ranges that take effect beside the fixed keys, without conflicting options."""
    kept = {}
    for key, span in ranges.items():
        section = key.rpartition(".")[0]
        rest = {k: s for k, s in ranges.items() if section and k != key and covers(section, k)}
        base = merge(config, nest(typical_values(rest)))
        if span.is_numeric:
            if _takes_effect(algorithm, base, key, span, steps):
                kept[key] = span
            continue
        singles = (Range(span.kind, (option,)) for option in span.values)
        options = [
            one.values[0] for one in singles if _takes_effect(algorithm, base, key, one, steps)
        ]
        if options:
            kept[key] = Range(span.kind, tuple(options))
    return kept


def _takes_effect(algorithm: str, base: dict[str, Any], key: str, span: Range, steps: int) -> bool:
    try:
        config, ranges = with_schedule_steps(base, {key: span}, steps)
        return not ineffective_ranges(config_class(algorithm), config, ranges)
    except ConfigError:
        return False
