"""The files of one checkpoint: a JSON manifest and safetensors files, all under checksums."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from tune_rl import migrations
from tune_rl.errors import CheckpointError, DamagedCheckpointError, UnreadableCheckpointError
from tune_rl.packing import from_arrays, to_arrays

FORMAT = "tune_rl.checkpoint"
FORMAT_VERSION = 3
MANIFEST = "manifest.json"

Manifest = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

_FILE_NAME = re.compile(r"[\w-]+\.safetensors")


def write_arrays(path: Path, arrays: Arrays) -> str:
    """Returns the file's checksum, for the manifest's `files`."""
    data = safetensors.numpy.save(to_arrays(arrays))
    path.write_bytes(data)
    return hashlib.sha256(data).hexdigest()


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Call it last, so that a folder that has one is whole."""
    (folder / MANIFEST).write_bytes(encode_manifest(manifest))


def encode_manifest(manifest: Manifest) -> bytes:
    whole = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
    return json.dumps({**whole, "checksum": _checksum(whole)}, indent=1).encode()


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
    return migrations.checkpoint_manifest(decode_manifest(_read(folder / MANIFEST), folder))


def decode_manifest(data: bytes, folder: Path) -> Manifest:
    """The checked manifest of that folder, in the format that it was written in."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(data)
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
    return manifest


def replay_files(run: dict[str, Any]) -> dict[str, list[str]]:
    """By policy id, oldest rows first. Before format 3, each policy had one file."""
    return {key: [each] if isinstance(each, str) else each for key, each in run["replay"].items()}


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
