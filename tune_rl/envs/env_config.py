"""What an environment's creator is given, and how it is called with that."""

import contextlib
import copy
import dataclasses
import inspect
import itertools
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import numpy as np
import psutil
from filelock import FileLock, Timeout

from tune_rl.errors import ConfigWarning
from tune_rl.signatures import signature_of

_CONFIG_NAMES = ("config", "cfg", "conf", "context", "ctx", "_")
# A parameter with none of these names either is more likely an argument that was forgotten.
_DICT_NAMES = ("params", "parameters", "options", "opts", "settings", "args", "dict")


class CopyNumber:
    """The lowest number that no other process of this user on this machine holds.

    It is taken on first use. The system frees it if the process dies.
    """

    def __init__(self, number: int | None = None) -> None:
        self._number = number
        self._lock: Any = None

    def get(self) -> int:
        if self._number is None:
            user = quote(psutil.Process().username(), safe="")  # on Windows, DOMAIN\name
            folder = Path(tempfile.gettempdir(), f"tune-rl-copies-{user}")
            folder.mkdir(mode=0o700, exist_ok=True)
            for number in itertools.count():
                self._lock = FileLock(folder / f"{number}.lock", timeout=0, thread_local=False)
                with contextlib.suppress(Timeout):
                    self._lock.acquire()
                    break
            self._number = number
        return self._number

    def release(self) -> None:
        if self._lock:
            self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return CopyNumber, (self._number,)


class EnvConfig(dict[str, Any]):
    """`env_config`, and which copy of the environment this is. No two in use agree in all."""

    run_index = 0  # among the trial's seeds
    worker_index = 0
    in_evaluation = False
    num_envs = 1  # that this worker or evaluator wants, for a vector environment
    seed = 0  # for one that takes its seed only when it is built, as EnvPool does
    place_in_vector = 0
    knows_its_place = False  # whether `vector_index` has been read
    copy_number: CopyNumber

    @property
    def vector_index(self) -> int:
        self.knows_its_place = True
        return self.place_in_vector

    @property
    def copy_index(self) -> int:
        """A small number that no other live copy on this machine has, in any trial. For ports."""
        return self.copy_number.get()


def own_copy(value: Any) -> Any:
    """Data is copied, since a constructor may change it. Other objects may be meant for sharing."""
    if type(value) is dict:
        return {key: own_copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(own_copy, value))
    if type(value) is np.ndarray:
        return value.copy() if value.flags.writeable else value
    pandas = sys.modules.get("pandas")  # whoever made a table imported it
    is_table = pandas and isinstance(value, pandas.DataFrame | pandas.Series)
    is_record = isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value)
    if is_table or is_record or isinstance(value, dict | list | set):
        with contextlib.suppress(TypeError):  # it holds something like a lock
            return copy.deepcopy(value)
    return value


def created(creator: Callable[..., Any], config: EnvConfig) -> Any:
    """Gives it the config as one dict, or as keywords in Gymnasium's and PettingZoo's style."""
    function = creator.__init__ if isinstance(creator, type) else creator  # type: ignore[misc]
    parameters = list(signature_of(function).parameters.values())
    if isinstance(creator, type):
        parameters = parameters[1:]  # self
    first = next(iter(parameters), None)
    required = [each.name for each in parameters[1:] if _is_required(each)]
    if first is None or first.kind not in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD):
        return creator(**config)
    if first.name.endswith(_CONFIG_NAMES):
        return creator(config, **{name: config[name] for name in required if name in config})
    if _is_required(first) and not required and first.name not in config:
        if len(first.name) > 1 and not first.name.lower().endswith(_DICT_NAMES):
            message = (
                f"env: needs the argument {first.name!r}, which env_config lacks, so it gets the "
                f"whole dict there. To give it a value, set config.env_config.{first.name}."
            )
            warnings.warn(message, ConfigWarning, stacklevel=1)
        return creator(config)
    return creator(**config)


def _is_required(parameter: inspect.Parameter) -> bool:
    is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return is_named and parameter.default is parameter.empty
