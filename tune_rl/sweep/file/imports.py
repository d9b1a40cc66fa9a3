"""Imports the files that hold a user's environments and models."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from tune_rl.errors import ConfigError


def import_files(paths: Iterable[str | os.PathLike[str]]) -> list[ModuleType]:
    """Runs each file as a module named after it. Returns them, and their imported neighbours."""
    modules = []
    for path in (Path(path).expanduser().resolve() for path in paths):
        _import_file(path)
        modules += [module for name, module in sys.modules.items() if _lies_by(name, module, path)]
    return modules


def _import_file(path: Path) -> None:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ConfigError(f"imports: there is no Python file {path}.")
    if known := sys.modules.get(path.stem):
        if getattr(known, "__file__", None) == str(path):
            return
        raise ConfigError(f"imports: another module is called {path.stem!r}. Rename {path}.")
    sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[path.stem]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise ConfigError(f"imports: {path}{line}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))


def _lies_by(name: str, module: ModuleType, path: Path) -> bool:
    """Whether a top-level module or package was found in the folder of `path`."""
    if name in ("tune_rl", "__main__") or "." in name or not isinstance(module, ModuleType):
        return False
    beside = path.parent / name
    return vars(module).get("__file__") in (f"{beside}.py", str(beside / "__init__.py"))
