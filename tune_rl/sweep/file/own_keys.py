"""Gives the keys of a sweep's config, space and points the one spelling that its trials get."""

import functools
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING, flatten, look_up, merge
from tune_rl.config.keys import canonical_key, resolve_aliases
from tune_rl.config.rllib import DIFFERENCES, RENAMED
from tune_rl.errors import ConfigError
from tune_rl.registry import ALGORITHMS
from tune_rl.sweep.file.settings import SweepSettings


def with_own_keys(settings: SweepSettings) -> SweepSettings:
    names = ALGORITHMS if settings.algorithm == "auto" else settings.algorithms
    defaults: dict[str, Any] = functools.reduce(
        merge, (config_class(name).model_construct().to_dict() for name in reversed(list(names)))
    )
    space = {}
    for spelt, span in settings.ranges.items():
        key = canonical_key(spelt)
        if look_up(defaults, key) is MISSING:
            key = RENAMED.get(key, key)
            if key in DIFFERENCES and look_up(defaults, key) is MISSING:
                why = DIFFERENCES[key].here
                raise ConfigError(f"space.{key}: is searched, but would have no effect: {why}.")
        if key in space:
            raise ConfigError(f"space.{spelt}: duplicate key: it is another name for {key}.")
        space[key] = span
    return settings.updated(
        config=resolve_aliases(settings.config, defaults, warn=True),
        space=None if settings.space is None else space,
        points=[flatten(resolve_aliases(point, defaults, warn=False)) for point in settings.points],
    )
