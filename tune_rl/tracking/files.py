"""Gathers the files that go with an ended trial."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow.fs

from tune_rl.checkpoint.folders import (
    is_checkpoint,
    read_manifest,
    write_without_replay,
    written_atomically,
)
from tune_rl.checkpoint.format import Manifest, load_manifest, write_manifest
from tune_rl.config.data import parts_of, stored_for
from tune_rl.errors import CheckpointError
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.results import Checkpoint
from tune_rl.records.values import redact
from tune_rl.tracking.description import best_config, exploits

# Tune's filesystem, or its URI. It has the endpoint and credentials, which the journal leaves out.
Storage: TypeAlias = pyarrow.fs.FileSystem | str | None
_CONFIG_PARTS = ("architecture", "subclass")  # of a policy's entry in a manifest


def write_redacted(path: Path, data: Any) -> None:
    path.write_text(json.dumps(redact(data), indent=2) + "\n", encoding="utf-8")


def write_documents(trial: Trial, folder: Path) -> None:
    write_redacted(folder / "config.json", trial.initial_config)
    if trial.exploits:
        write_redacted(folder / "final_config.json", trial.config)
        write_redacted(folder / "exploits.json", exploits(trial))
    if trial.error:
        (folder / "error.txt").write_text(trial.error + "\n", encoding="utf-8")


def write_sweep_documents(sweep: Sweep, folder: Path) -> None:
    write_redacted(folder / "versions.json", sweep.versions)
    if config := best_config(sweep):
        write_redacted(folder / "best_config.json", config)


def write_pictures(sweep: Sweep, folder: Path) -> dict[str, Path]:
    """The report's pictures of what matters, by name. They take seconds, so only after explain."""
    if not sweep.explanation:
        return {}
    from tune_rl.analysis.answer import answer_pictures
    from tune_rl.analysis.results import load_sweep

    paths = {}
    for name, picture in answer_pictures(load_sweep(sweep.folder)).items():
        paths[name] = folder / f"{name}.png"
        paths[name].write_bytes(picture.png)
    return paths


def copy_checkpoints(
    best: Checkpoint | None,
    trial: Trial,
    folder: Path,
    storage: Storage,
    announce: Callable[[int], None],
) -> dict[str, Path]:
    """Copies the best and the final checkpoint to `folder/checkpoints`; one, if they are one.

    A policy's copy has no secrets. `announce` is told the size of each transfer before it begins.
    """
    if not (best and trial.checkpoints):
        return {}
    final = trial.checkpoints[-1]
    copies = {"best": _copy(best, folder / "checkpoints" / "best", storage, announce)}
    copies["final"] = copies["best"]
    if final is not best:
        copies["final"] = _copy(final, folder / "checkpoints" / "final", storage, announce)
    if is_policy(copies["final"]):
        write_redacted(folder / "full_config.json", read_manifest(copies["final"])["config"])
    return copies


def is_policy(checkpoint: Path) -> bool:
    """Whether one of our trainers saved it. Other Trainables' checkpoints are just files."""
    try:
        return is_checkpoint(checkpoint) and bool(read_manifest(checkpoint))
    except CheckpointError:
        return False


@contextlib.contextmanager
def on_this_machine(
    checkpoint: Checkpoint, storage: Storage, announce: Callable[[int], None]
) -> Iterator[Path]:
    """The checkpoint as it was saved, secrets and all."""
    with tempfile.TemporaryDirectory() as download:
        source = checkpoint.path or _download(
            checkpoint.location, Path(download), storage, announce
        )
        announce(0)
        yield source


def _copy(
    checkpoint: Checkpoint, target: Path, storage: Storage, announce: Callable[[int], None]
) -> Path:
    target.parent.mkdir(exist_ok=True)
    with on_this_machine(checkpoint, storage, announce) as source:
        if is_policy(source):
            with written_atomically(target) as draft:
                write_without_replay(source, draft)
                write_manifest(draft, _without_secrets(load_manifest(draft)))
        else:
            shutil.copytree(source, target)
    return target


def _without_secrets(manifest: Manifest) -> Manifest:
    """What was hidden counts among the `objects`, so that no environment is built with it."""
    config = redact(manifest["config"])
    data = {name: text for name, text in manifest["data"].items() if redact(text) == text}
    data = stored_for(config, data)
    hidden = {*_texts_in(config)} - {*_texts_in(manifest["config"])}
    hidden |= manifest["data"].keys() - data.keys()
    policies = {
        policy_id: entry | redact({key: entry[key] for key in _CONFIG_PARTS if key in entry})
        for policy_id, entry in manifest["policies"].items()
    }
    objects = sorted({*manifest["objects"], *hidden})
    return manifest | {"config": config, "data": data, "objects": objects, "policies": policies}


def _texts_in(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [text for part in parts_of(value) for text in _texts_in(part)]


def _download(uri: str, target: Path, storage: Storage, announce: Callable[[int], None]) -> Path:
    filesystem: Any = storage
    path = uri.partition("://")[2]
    if storage is None:
        filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
    elif isinstance(storage, str):
        filesystem = pyarrow.fs.FileSystem.from_uri(storage)[0]
    listing = filesystem.get_file_info(pyarrow.fs.FileSelector(path, recursive=True))
    announce(sum(entry.size or 0 for entry in listing))
    pyarrow.fs.copy_files(path, str(target), source_filesystem=filesystem, use_threads=False)
    return target
