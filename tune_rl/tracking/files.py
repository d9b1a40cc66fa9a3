"""Gathers the files that go with an ended trial."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pyarrow.fs

from tune_rl.checkpoint.folders import copy_checkpoint, is_checkpoint, read_manifest
from tune_rl.errors import CheckpointError
from tune_rl.records.history import Checkpoint, Sweep, Trial
from tune_rl.records.summary import best_checkpoint
from tune_rl.records.values import redact
from tune_rl.tracking.description import exploits


def write_redacted(path: Path, data: Any) -> None:
    path.write_text(json.dumps(redact(data), indent=2) + "\n", encoding="utf-8")


def write_documents(trial: Trial, folder: Path) -> None:
    write_redacted(folder / "config.json", trial.initial_config)
    if trial.exploits:
        write_redacted(folder / "final_config.json", trial.config)
        write_redacted(folder / "exploits.json", exploits(trial))
    if trial.error:
        (folder / "error.txt").write_text(trial.error + "\n", encoding="utf-8")


def copy_checkpoints(
    sweep: Sweep, trial: Trial, folder: Path, filesystem: pyarrow.fs.FileSystem | None
) -> dict[str, Path]:
    """Copies the best and the final checkpoint to `folder/checkpoints`; one, if they are one."""
    best = best_checkpoint(sweep, trial)
    if best is None:
        return {}
    final = trial.checkpoints[-1]
    copies = {"best": _copy(best, folder / "checkpoints" / "best", filesystem)}
    same = final is best
    copies["final"] = (
        copies["best"] if same else _copy(final, folder / "checkpoints" / "final", filesystem)
    )
    if is_policy(copies["final"]):
        write_redacted(folder / "full_config.json", read_manifest(copies["final"])["config"])
    return copies


def is_policy(checkpoint: Path) -> bool:
    """Whether one of our trainers saved it. Other Trainables' checkpoints are just files."""
    try:
        return is_checkpoint(checkpoint) and bool(read_manifest(checkpoint))
    except CheckpointError:
        return False


def _copy(checkpoint: Checkpoint, target: Path, filesystem: pyarrow.fs.FileSystem | None) -> Path:
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as download:
        source = checkpoint.path or _download(checkpoint.location, Path(download), filesystem)
        if is_policy(source):
            copy_checkpoint(source, target)  # which leaves the replay buffer out
        else:
            shutil.copytree(source, target)
    return target


def _download(uri: str, target: Path, filesystem: pyarrow.fs.FileSystem | None) -> Path:
    # Tune's own filesystem has the endpoint and credentials, which the journal leaves out.
    path = uri.partition("://")[2]
    if filesystem is None:
        filesystem, path = pyarrow.fs.FileSystem.from_uri(uri)
    pyarrow.fs.copy_files(path, str(target), source_filesystem=filesystem, use_threads=False)
    return target
