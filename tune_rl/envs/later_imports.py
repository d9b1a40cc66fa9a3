"""Reads from a module's source which of its neighbours it may import later, as in a function."""

import ast
import contextlib
import functools
import glob
import importlib.util
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

_IMPORTING = ("import_module", "__import__")
_ENTRY_POINT = re.compile(r"([\w.]+):[\w.]+")


def imported_by(modules: Mapping[str, str], folders: Sequence[str]) -> dict[str, str]:
    """The files in `folders` that these modules import, directly or not. Both are by name."""
    found, unread, seen = dict(modules), list(modules.items()), set[str]()
    while unread:
        name, file = unread.pop()
        package = name if file.endswith("__init__.py") else name.rpartition(".")[0]
        with contextlib.suppress(OSError, SyntaxError, ValueError):  # importing it will say why
            patterns = _imports_in(Path(file).read_bytes(), package) - seen
            seen |= patterns
            files = (item for pattern in patterns for item in _files_of(pattern, folders))
            new = {
                name: file
                for name, file in files
                if name not in found and _is_found_first(name, file)
            }
            found |= new
            unread += new.items()
    return found


def _is_found_first(name: str, file: str) -> bool:
    """Whether no other module of that name, such as a library, would be imported in its place."""
    top = name.partition(".")[0]
    spec = importlib.util.find_spec(top) if top not in ("tune_rl", "__main__") else None
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any(
        place and Path(file).resolve().is_relative_to(Path(place).resolve()) for place in places
    )


@functools.lru_cache(maxsize=1024)
def _imports_in(source: bytes, package: str) -> set[str]:
    """Module names, with the packages over them. A `*` stands for what only running can tell."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = _absolute("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and node.args:
            if getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTING:
                names.append(_absolute(_pattern(node.args[0]), package))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names += [match[1]] if (match := _ENTRY_POINT.fullmatch(node.value)) else []
    paths = (name.split(".") for name in names)
    return {".".join(path[: depth + 1]) for path in paths for depth in range(len(path))}


def _absolute(name: str, package: str) -> str:
    if not (level := len(name) - len(name.lstrip("."))):
        return name
    return f"{package.rsplit('.', level - 1)[0]}.{name[level:]}".strip(".")


def _pattern(name: ast.expr) -> str:
    if isinstance(name, ast.Constant):
        return str(name.value)
    if isinstance(name, ast.JoinedStr):
        return re.sub(r"\*+", "*", "".join(map(_pattern, name.values)))
    if isinstance(name, ast.BinOp) and isinstance(name.op, ast.Add):
        return re.sub(r"\*+", "*", _pattern(name.left) + _pattern(name.right))
    return "*"


def _files_of(pattern: str, folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    if not re.fullmatch(r"[\w*]+(\.[\w*]+)*", pattern):
        return
    stem = pattern.replace(".", "/")
    for folder in folders:
        for ending in ("/__init__.py", ".py"):
            for file in glob.glob(f"{stem}{ending}", root_dir=folder):
                name = ".".join(Path(file).with_suffix("").parts)
                yield name.removesuffix(".__init__"), os.path.join(folder, *Path(file).parts)
