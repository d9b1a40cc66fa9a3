"""Finding checkpoints, and adding them so that a crash never leaves half of one."""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tune_rl.checkpoint.format import (
    MANIFEST,
    Manifest,
    decode_manifest,
    encode_manifest,
    load_manifest,
    read_verified,
    write_manifest,
)
from tune_rl.errors import CheckpointError, DamagedCheckpointError

_REPLAY_FILE = re.compile(r"run\d+-replay[\d-]+\.safetensors")


def is_checkpoint(path: str | os.PathLike[str]) -> bool:
    return Path(path, MANIFEST).is_file()


def _numbered(folder: Path) -> dict[int, Path]:
    matches = (re.fullmatch(r"checkpoint_(\d+)", child.name) for child in folder.iterdir())
    return {int(match[1]): folder / match[0] for match in matches if match}


def find_checkpoint(path: str | os.PathLike[str]) -> Path:
    """`path` if it is a checkpoint, or else the folder's newest checkpoint, or a sweep's best/."""
    folder = Path(path).expanduser().absolute()
    if folder.name == MANIFEST:
        folder = folder.parent
    if is_checkpoint(folder):
        return folder
    if not folder.is_dir():
        raise CheckpointError(f"{folder} is not a checkpoint: there is no such folder.")
    whole = {number: each for number, each in _numbered(folder).items() if is_checkpoint(each)}
    if not whole and is_checkpoint(folder / "best"):
        return folder / "best"
    if not whole:
        raise DamagedCheckpointError(
            f"{folder} is not a tune_rl checkpoint: it has no {MANIFEST}, and no checkpoint_N "
            "folder with one."
        )
    return whole[max(whole)]


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Path]:
    """The local folder of a path, a Tune checkpoint (remote too), or a result that holds one."""
    # A Tune checkpoint passes for a path, and raises when used as one.
    if isinstance(source, str | os.PathLike) and not hasattr(source, "as_directory"):
        yield find_checkpoint(source)
        return
    checkpoint: Any = getattr(source, "checkpoint", source)
    if not hasattr(checkpoint, "as_directory"):
        raise CheckpointError(f"Expected a path or a Tune checkpoint, got {checkpoint!r}.")
    with checkpoint.as_directory() as folder:
        yield find_checkpoint(folder)


def read_manifest(source: Any) -> Manifest:
    """Reads what a checkpoint says about itself.

    Args:
        source: A checkpoint, or a folder whose newest checkpoint is meant.

    Returns:
        The content of `manifest.json`.

    Raises:
        CheckpointError: The checkpoint is missing or damaged.
    """
    with opened(source) as folder:
        return load_manifest(folder)


def next_checkpoint_path(folder: Path) -> Path:
    number = max(_numbered(folder), default=-1) + 1 if folder.is_dir() else 0
    return folder / f"checkpoint_{number:06d}"


@contextlib.contextmanager
def written_atomically(destination: Path, overwrite: bool = False) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `destination` whole, or not at all.

    It replaces only a checkpoint, unless `overwrite` is set.
    """
    draft = destination.with_name(f".{destination.name}.{uuid.uuid4().hex}.partial")
    replaced = draft.with_suffix(".replaced")
    try:
        draft.mkdir(parents=True)
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        if is_checkpoint(destination) or (overwrite and destination.exists()):
            destination.rename(replaced)
        draft.rename(destination)
        shutil.rmtree(replaced, ignore_errors=True)
    except OSError as error:
        raise CheckpointError(f"Could not write {destination}: {error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_intact(folder: Path) -> Manifest:
    """Returns the manifest, or raises CheckpointError if any of the files is damaged."""
    manifest = load_manifest(folder)
    for name in manifest["files"]:
        read_verified(folder, manifest, name)
    return manifest


def copy_checkpoint(source: Any, destination: str | os.PathLike[str]) -> Path:
    """Copies a checkpoint without its replay.

    Args:
        source: A checkpoint, or a folder whose newest checkpoint is meant.
        destination: A checkpoint that is already there is replaced.

    Returns:
        The copy's path.

    Raises:
        CheckpointError: The checkpoint is missing or damaged.
    """
    destination = Path(destination).absolute()
    with opened(source) as folder, written_atomically(destination) as draft:
        write_without_replay(folder, draft)
    return destination


def write_without_replay(folder: Path, draft: Path) -> None:
    manifest = _without_replay(load_manifest(folder))
    for name in manifest["files"]:
        (draft / name).write_bytes(read_verified(folder, manifest, name))
    write_manifest(draft, manifest)


def drop_replay(filesystem: Any, path: str) -> None:
    """Removes the replay from the checkpoint at `path` on a pyarrow filesystem, in place.

    The manifest is replaced first, in one move, so the checkpoint is valid at every moment. Another
    call removes what an interrupted one left. No trial may be restoring from it meanwhile.

    Raises:
        CheckpointError: It is missing or damaged, or cannot be changed.
    """
    from pyarrow.fs import FileSelector

    target, draft = f"{path}/{MANIFEST}", f"{path}/.{MANIFEST}.partial"
    try:
        with filesystem.open_input_stream(target) as stream:
            saved = decode_manifest(stream.read(), Path(path))
        if (manifest := _without_replay(saved)) != saved:
            with filesystem.open_output_stream(draft) as stream:
                stream.write(encode_manifest(manifest))
            filesystem.move(draft, target)
        for file in filesystem.get_file_info(FileSelector(path)):
            if _REPLAY_FILE.fullmatch(file.base_name):
                filesystem.delete_file(file.path)
    except OSError as error:
        raise CheckpointError(f"Could not drop the replay of {path}: {error}.") from error


def _without_replay(manifest: Manifest) -> Manifest:
    kept = [name for run in manifest["runs"] for name in run["policies"].values()]
    runs = [{**run, "replay": {}} for run in manifest["runs"]]
    return {**manifest, "runs": runs, "files": {name: manifest["files"][name] for name in kept}}
