"""Applies to an object the changes that another process made to its copy."""

from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np


def updated(own: Any, old: Any, new: Any, visited: frozenset[int] = frozenset()) -> Any:
    """`own` with what turned `old` into `new`. In place if it can be, as others may refer to it."""
    if id(own) in visited or cloudpickle.dumps(old) == cloudpickle.dumps(new):
        return own
    visited = visited | {id(own)}
    if not (type(own) is type(old) is type(new)):
        return new
    if isinstance(own, dict):
        for key in old.keys() - new.keys():
            del own[key]
        for key, value in new.items():
            own[key] = updated(own[key], old[key], value, visited) if key in old else value
    elif isinstance(own, list) and len(old) == len(new):
        own[:] = [updated(*items, visited) for items in zip(own, old, new, strict=True)]
    elif isinstance(own, list):
        own[:] = new
    elif (
        isinstance(own, np.ndarray)
        and (own.shape, own.dtype) == (new.shape, new.dtype)
        and own.flags.writeable
    ):
        own[...] = new
    elif isinstance(own, SimpleNamespace) or _is_plain_object(own):
        updated(vars(own), vars(old), vars(new), visited)
    else:
        return new
    return own


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all that its pickle holds."""
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__")
    is_default = all(getattr(type(value), name) is getattr(object, name) for name in hooks)
    return is_default and hasattr(value, "__dict__") and not callable(value)
