"""The `kernel` decorator: how kernels are compiled, and where they are cached."""

import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath that helps loops vectorise, without the assumption that there is no NaN.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # an entry point for C, which only lengthens the first run
}


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _cache_folder() -> Path:
    """A writable folder, named after this install and this package, which all kernels build on.

    numba compiles again for another path or version, and that wait must be announced too.
    """
    sources = [source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py"))]
    digest = _digest(__file__, numba.__version__, sys.version, sources)
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(root, "tune_rl", f"kernels-{digest}").expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return Path(tempfile.mkdtemp(prefix="tune-rl-kernels-"))
    return folder


class _FirstCompileNotice(event.Listener):
    """Explains the wait, once for each cache, whichever process gets there first."""

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__  # None, if `exec` defined it
        if not (module and module.startswith("tune_rl.")):
            return
        try:
            (CACHE_FOLDER / "announced").touch(exist_ok=False)
        except OSError:
            return
        print("tune_rl: compiling kernels. This happens once for each install.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


CACHE_FOLDER = _cache_folder()
event.register("numba:compile", _FirstCompileNotice())


_MODULE_DIGESTS: dict[str, str] = {}  # of each module with kernels, by its name


def _module_digest(function: Callable[..., Any]) -> str:
    """Covers all that gets compiled into a module's kernels.

    numba notices a change only in a kernel's own file, not in the kernels and numbers it imports.
    """
    if function.__module__ not in _MODULE_DIGESTS:
        values = function.__globals__.values()
        numbers = [value for value in values if isinstance(value, int | float | np.number)]
        origins = [getattr(value, "__module__", getattr(value, "__name__", "")) for value in values]
        imported = [_MODULE_DIGESTS[name] for name in origins if name in _MODULE_DIGESTS]
        source = Path(inspect.getfile(function)).read_bytes()
        _MODULE_DIGESTS[function.__module__] = _digest(source, numbers, imported)
    return _MODULE_DIGESTS[function.__module__]


def kernel(function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL, for the learner thread's sake."""
    compiler = numba.njit(**_OPTIONS)
    # numba picks the cache folder here, from a setting that other libraries share.
    settings: Any = numba.config
    shared_folder = settings.CACHE_DIR
    settings.CACHE_DIR = str(CACHE_FOLDER / _module_digest(function))
    try:
        return cast(Function, compiler(function))
    finally:
        settings.CACHE_DIR = shared_folder
