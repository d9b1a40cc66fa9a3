"""Imports the files and packages that hold a user's environments and models."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path

from tune_rl.envs.users_code import note_folder
from tune_rl.errors import ConfigError


def find_code(module: str, folders: Iterable[Path]) -> Path | None:
    """The file or package in one of the folders that `import module` would begin with."""
    top = module.partition(".")[0]
    for folder in folders:
        if (folder / f"{top}.py").is_file():
            return (folder / f"{top}.py").resolve()
        if (folder / top / "__init__.py").is_file():
            return (folder / top).resolve()
    return None


def is_module_name(name: str) -> bool:
    return not name.endswith(".py") and all(part.isidentifier() for part in name.split("."))


def import_files(names: Iterable[str | os.PathLike[str]]) -> None:
    """Imports each file, package folder or module name. Workers will get what is not installed."""
    for name in (os.fspath(each) for each in names):
        path = find_code(name, [Path()]) if is_module_name(name) else Path(name).expanduser()
        if path:
            _import_path(path.resolve())
            note_folder(sys.modules[path.resolve().stem])
        if is_module_name(name):
            _import_module(name)


def _import_module(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ConfigError(f"imports: cannot import {name}: {cause}") from error


def _import_path(path: Path) -> None:
    file = path / "__init__.py" if path.is_dir() else path
    spec = importlib.util.spec_from_file_location(path.stem, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise ConfigError(
            f"imports: there is no Python file {file}. If it has moved, give its place as --import."
        )
    if known := sys.modules.get(path.stem):
        if getattr(known, "__file__", None) == str(file):
            return
        raise ConfigError(f"imports: another module is called {path.stem!r}. Rename {path}.")
    sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[path.stem]
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(path)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else path
        raise ConfigError(f"imports: {place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
