"""The files of one checkpoint: a JSON manifest and safetensors files, all under checksums."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from tune_rl import migrations
from tune_rl.errors import CheckpointError, DamagedCheckpointError, UnreadableCheckpointError
from tune_rl.packing import from_arrays, to_arrays

FORMAT = "tune_rl.checkpoint"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"

Manifest = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_FILE_NAME = re.compile(r"[\w-]+\.safetensors")


def write_files(folder: Path, manifest: Manifest, files: Mapping[str, Arrays]) -> None:
    """The manifest comes last, so a folder that has one is whole."""
    hashes = {}
    for name, arrays in files.items():
        data = safetensors.numpy.save(to_arrays(arrays))
        (folder / name).write_bytes(data)
        hashes[name] = hashlib.sha256(data).hexdigest()
    write_manifest(folder, {**manifest, "files": hashes})


def write_manifest(folder: Path, manifest: Manifest) -> None:
    whole = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
    text = json.dumps({**whole, "checksum": _checksum(whole)}, indent=1)
    (folder / MANIFEST).write_text(text, encoding="utf-8")


def _checksum(manifest: Manifest) -> str:
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise DamagedCheckpointError(f"{path} is missing.") from None
    except OSError as error:
        raise UnreadableCheckpointError(f"{path} is unreadable: {error.strerror}.") from None


def load_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise DamagedCheckpointError(f"{path} is truncated or unreadable: {error}.") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise DamagedCheckpointError(f"{path} is not from a tune_rl checkpoint.")
    if (version := manifest.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise CheckpointError(
            f"{folder} has checkpoint format {version!r}, and this tune_rl reads up to "
            f"format {FORMAT_VERSION}. A newer format needs a newer tune_rl."
        )
    files = manifest.get("files")
    for name in files if isinstance(files, dict) else ():
        if not _FILE_NAME.fullmatch(name):
            raise CheckpointError(f"{path} names {name!r}, which is not a file inside its folder.")
    if not isinstance(files, dict) or manifest.get("checksum") != _checksum(manifest):
        raise DamagedCheckpointError(f"{path} was altered: its checksum does not match.")
    return migrations.checkpoint_manifest(manifest)


def read_verified(folder: Path, manifest: Manifest, name: str) -> bytes:
    path = folder / name
    if name not in manifest["files"] or path.resolve().parent != folder.resolve():
        raise CheckpointError(f"{name!r} is not a file inside the checkpoint {folder}.")
    data = _read(path)
    if hashlib.sha256(data).hexdigest() != manifest["files"][name]:
        raise DamagedCheckpointError(
            f"{path} is truncated or altered: its checksum does not match."
        )
    return data


def read_arrays(folder: Path, manifest: Manifest, name: str) -> Arrays:
    try:
        arrays = from_arrays(safetensors.numpy.load(read_verified(folder, manifest, name)))
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{folder / name} is not a safetensors file: {error}.") from None
    return migrations.checkpoint_arrays(arrays, manifest["format_version"])
