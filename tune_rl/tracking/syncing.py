"""Completes the trackers' record of a sweep that has stopped."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl.errors import ConfigError
from tune_rl.records.files import SWEEP_FILE, read_saved
from tune_rl.records.reader import JournalReader
from tune_rl.tracking.settings import Section, parse_section, read_section, remember, remembered
from tune_rl.tracking.supervisor import Supervisor
from tune_rl.tracking.tracker import TrackerError


def sync(
    folder: str | os.PathLike[str],
    tracking: Mapping[str, Any] | None = None,
    storage: str | None = None,
) -> list[str]:
    """Sends trackers whatever they lack of a sweep, without duplicates.

    Args:
        folder: That of a sweep that has stopped.
        tracking: Adds to the sweep's settings, as in `{"wandb": {"project": "apex"}}`. Default: the
            sweep's trackers, or MLflow if it had none.
        storage: The URI of remote checkpoints, for a `tune.run` whose `storage_path` names an
            endpoint. Default: the sweep file's.

    Returns:
        A line for each tracker, which says where to look.

    Raises:
        ConfigError: The sweep is still running.
        TrackerError: A tracker's record is still not whole.
    """
    folder = Path(folder).expanduser().resolve()
    reader = JournalReader(folder, keep_metrics=False)
    reader.refresh()
    if reader.sweep.running:
        raise ConfigError(f"The sweep in {folder} is still running. Sync it once it has stopped.")
    before = remembered(folder)
    section: Section = before or {"mlflow": {}}
    if tracking:
        section = {
            key: None if given is None else before.get(key, {}) | given
            for key, given in read_section(tracking).items()
        }
    if storage is None and (folder / SWEEP_FILE).is_file():
        storage = read_saved(folder)["settings"].get("storage")
    lines, failures = [], []
    for settings in [one.with_environment() for one in parse_section(section)]:
        supervisor = Supervisor(folder, settings)
        supervisor.follow(storage)
        supervisor.ask_to_finish()
        supervisor.await_finish()
        if supervisor.failure:
            label = settings.label(folder)
            failures.append(f"{label} still lacks part of the sweep: {supervisor.failure}.")
        else:
            lines.append(str(supervisor.where))
            if settings.key not in before:
                remember(folder, settings)
    if failures:
        raise TrackerError("\n".join(failures + lines))
    return lines
