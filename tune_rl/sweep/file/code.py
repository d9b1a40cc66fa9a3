"""The user's code of a sweep: sent along with its trials, and held to what the sweep began with."""

import contextlib
import hashlib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tune_rl.envs.users_code import USERS_FOLDERS, UsersCode, used_from
from tune_rl.errors import ConfigError
from tune_rl.sweep.file.imports import is_module_name


def with_users_code(trainable: type) -> type:
    """The same Trainable, whose pickle brings the user's files before it refers to any of them."""
    if not USERS_FOLDERS:
        return trainable
    first_base = type("WithUsersCode", (), {"users_code": UsersCode.here()})
    return type(trainable.__name__, (first_base, trainable), {"__module__": trainable.__module__})


def digests(imports: Sequence[str]) -> dict[str, str]:
    """A digest of each file beside `imports` that is or may be imported, by its path from there."""
    return {
        Path(file).relative_to(folder).as_posix(): _digest(Path(file))
        for folder in _folders(imports)
        for file in used_from(str(folder)).values()
        if os.path.isfile(file)
    }


def refuse_changes(saved: Mapping[str, str], imports: Sequence[str]) -> None:
    for name, digest in saved.items():
        files = [folder / name for folder in _folders(imports) if (folder / name).is_file()]
        if files and digest not in map(_digest, files):
            raise ConfigError(
                f"{files[0]} has changed since the sweep began, so new scores could not be "
                "compared with the old ones. Restore the file, or start a new sweep with this "
                "one as its --warm-start."
            )


def moved(imports: Sequence[str], new_places: Sequence[str | os.PathLike[str]]) -> list[str]:
    """`imports`, in which each of `new_places` replaces the file or package of the same name."""
    by_name = {Path(name).stem: name for name in imports if not is_module_name(name)}
    replacing = {}
    for place in (Path(each).expanduser().resolve() for each in new_places):
        if place.stem not in by_name:
            known = ", ".join(Path(name).name for name in by_name.values()) or "no file"
            raise ConfigError(f"--import: the sweep imports {known}, and not {place.name}.")
        replacing[by_name[place.stem]] = str(place)
    return [replacing.get(name, name) for name in imports]


def _folders(imports: Sequence[str]) -> list[Path]:
    return list(dict.fromkeys(Path(name).parent for name in imports if not is_module_name(name)))


def _digest(file: Path) -> str:
    """A digest of the file's text, whatever its encoding and line ends."""
    content = file.read_bytes()
    with contextlib.suppress(SyntaxError, UnicodeDecodeError):  # it may never be imported
        content = importlib.util.decode_source(content).encode()
    return hashlib.sha256(content).hexdigest()
