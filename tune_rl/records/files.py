"""The JSON files in a sweep's folder: writing any of them, and reading sweep.json."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl import migrations
from tune_rl.config.dicts import to_json
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError, cannot_write

START = "start"  # the folder of a sweep's starting policies
SWEEP_FILE = "sweep.json"
RECOMMENDATION_FILE = "recommendation.json"  # that of `auto_search`, in Tune's folder
SUMMARY_FILE = "summary.json"
FORMAT_VERSION = 3  # of sweep.json


def saved_ranges(folder: str | os.PathLike[str]) -> dict[str, Range]:
    """What the sweep in `folder` searches, with any of its algorithms."""
    saved = read_saved(folder)
    ranges: dict[str, Range] = {}
    for search in saved["searches"].values():
        for key, span in Range.from_dicts(search["space"]).items():
            ranges[key] = ranges.get(key, span).joined(span)
    return ranges


def start_path(folder: Path, algorithm: str) -> Path:
    """The path of the checkpoint that the algorithm's runs start from."""
    return folder / START / re.sub(r"\W", "-", algorithm)


def read_saved(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The whole of sweep.json."""
    path = Path(folder, SWEEP_FILE)
    if not path.is_file():
        raise ConfigError(f"{folder} holds no sweep of tune-rl's: it has no {SWEEP_FILE}.")
    try:
        saved: dict[str, Any] = json.loads(path.read_bytes())
        version = saved["format"]
        if version in range(1, FORMAT_VERSION + 1):
            dict(saved["settings"]), dict(saved["extensions"]), str(saved["id"])
            return migrations.sweep_file(saved)
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError(f"{path} is damaged ({error!r}). Restore it from a copy.") from None
    raise ConfigError(
        f"{path} has format {version!r}, and this tune_rl knows {FORMAT_VERSION}. Upgrade tune_rl."
    )


def write_json(path: Path, data: Mapping[str, Any]) -> None:
    """Replaces the file in one step, so that a crash leaves the old one or the new one."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(json.dumps(to_json(data), indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from None
