"""Lets another process import a user's files, and start from the folder that the user is in.

The files travel as text. So a node without them can import them, and a worker that starts after
one was edited still runs what the others run.
"""

import contextlib
import functools
import importlib.abc
import importlib.machinery
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tune_rl.envs.later_imports import imported_by

# Where the modules lie that were named and are not installed.
USERS_FOLDERS: set[str] = set()
_PACKAGE_FILE = f"{os.sep}__init__.py"


class SourceFile(NamedTuple):
    path: str
    content: bytes


_LAST_READ: dict[str, SourceFile] = {}  # by path


def note_folder(module: ModuleType) -> None:
    """Makes the module travel from now on, with its neighbours, unless it is installed."""
    file, name = vars(module).get("__file__"), module.__name__
    if isinstance(file, str) and name.partition(".")[0] not in ("tune_rl", "__main__"):
        folder = str(Path(file.removesuffix(_PACKAGE_FILE)).absolute().parents[name.count(".")])
        if not _is_installed(folder, name):
            USERS_FOLDERS.add(folder)
            if folder not in sys.path:  # for imports in functions, and in spawned processes
                sys.path.append(folder)
            if file not in _LAST_READ:
                _sources_in(folder)


def _is_installed(folder: str, module_name: str) -> bool:
    """Whether Python or an installer put it there, wherever that is."""
    path = Path(folder)
    is_library = path.name in ("site-packages", "dist-packages")
    is_library = is_library or path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_library or module_name.partition(".")[0] in _installed_in(folder)


@functools.cache
def _installed_in(folder: str) -> set[str]:
    """The modules of `pip install --target`. An editable project has no such record beside it."""
    records = (record.read_text("utf-8") for record in Path(folder).glob("*.dist-info/RECORD"))
    return {re.split(r"[/.,]", line)[0] for record in records for line in record.splitlines()}


def _sources_in(*folders: str) -> dict[str, SourceFile]:
    """By module name. Of a file that has been deleted since, the text that it last had."""
    loaded = used_from(*folders)
    for path in loaded.values():
        with contextlib.suppress(OSError):
            _LAST_READ[path] = SourceFile(path, Path(path).read_bytes())
    return {name: _LAST_READ[path] for name, path in loaded.items() if path in _LAST_READ}


def used_from(*folders: str) -> dict[str, str]:
    """By name, the files of the modules from those folders that are imported, or may be later."""
    loaded = {name: file for name, file in users_modules() if _folder_of(name, file) in folders}
    later = imported_by(loaded, folders)
    return {name: file for name, file in later.items() if _folder_of(name, file)} | loaded


def users_modules() -> Iterator[tuple[str, str]]:
    """The name and file of each module that was imported as source, and is not installed."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if isinstance(file, str) and _folder_of(name, file):
            yield name, file


@functools.cache  # it is asked about each of the thousands of modules, again and again
def _folder_of(name: str, file: str) -> str | None:
    """The folder on the path in which Python found that source. None for ours, or if installed."""
    if name.partition(".")[0] in ("tune_rl", "__main__"):
        return None
    stem = f"{os.sep}{name.replace('.', os.sep)}"
    for ending in (f"{stem}.py", f"{stem}{_PACKAGE_FILE}"):
        if file.endswith(ending):
            folder = file.removesuffix(ending)
            return None if _is_installed(folder, name) else folder
    return None


@dataclass
class UsersCode:
    """Unpickling it makes the code importable, so whatever is pickled after it may refer to it."""

    workdir: str
    folders: list[str]
    files: dict[str, SourceFile]  # by module name

    @classmethod
    def here(cls) -> "UsersCode":
        files = {}
        for name, source in _sources_in(*USERS_FOLDERS).items():
            files[name], folder = source, _folder_of(name, source.path)
            for package in _packages_over(name):  # which may have no __init__.py
                stem = os.sep.join([str(folder), *package.split(".")])
                files.setdefault(package, SourceFile(f"{stem}{_PACKAGE_FILE}", b""))
        return cls(os.getcwd(), sorted(USERS_FOLDERS), files | _FINDER.files)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.workdir, self.folders, self.files, _PROCESS)


def _packages_over(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts))]


def _arrive(
    workdir: str, folders: list[str], files: dict[str, SourceFile], sender: bytes
) -> UsersCode:
    if sender != _PROCESS:  # Tune also unpickles on the driver
        go_to(workdir)
        USERS_FOLDERS.update(folders)
        sys.path += [folder for folder in folders if folder not in sys.path]  # for later imports
        _FINDER.files = files | _FINDER.files
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
    return UsersCode(workdir, folders, files)


def go_to(workdir: str) -> None:
    with contextlib.suppress(OSError):  # another node may not have it
        os.chdir(workdir)


@dataclass
class Portable:
    """Arrives as `value`, even in a process that could not import the user's files by itself."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _value_after, (UsersCode.here(), self.value)


def _value_after(code: UsersCode, value: Any) -> Any:
    return value


class _SentFinder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (file := self.files.get(name)):
            return None
        return importlib.util.spec_from_file_location(
            name, file.path, loader=_SentLoader(name, file)
        )


class _SentLoader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, file: SourceFile) -> None:
        super().__init__(name, file.path)
        self._content = file.content

    def get_data(self, path: str) -> bytes:
        return self._content if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Any:
        raise OSError  # which tells Python to neither read nor write cached bytecode


_FINDER = _SentFinder()
_PROCESS = os.urandom(8)
