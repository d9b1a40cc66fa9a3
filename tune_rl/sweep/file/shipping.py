"""Makes the code of a sweep's `imports` travel to the workers with the trials."""

import copyreg
import functools
from typing import Any

from ray import cloudpickle

from tune_rl.sweep.file.imports import import_files
from tune_rl.sweep.file.settings import SweepSettings


def import_users_code(settings: SweepSettings) -> None:
    for module in import_files(settings.imports):
        cloudpickle.register_pickle_by_value(module)  # workers cannot import it


def _cached_property(function: Any, name: str) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


# Before Python 3.12 it holds a lock, so a user's class that has one could not be sent.
copyreg.pickle(functools.cached_property, lambda old: (_cached_property, (old.func, old.attrname)))
