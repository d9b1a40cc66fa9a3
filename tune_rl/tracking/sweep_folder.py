"""Tracking for a sweep's folder: the callbacks that a sweep file asks for, and `sync`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.reader import JournalReader
from tune_rl.tracking.background import BackgroundFeed
from tune_rl.tracking.callbacks import MLflowCallback, TrackerCallback, WandbCallback
from tune_rl.tracking.feed import Feed
from tune_rl.tracking.settings import (
    MLflowSettings,
    Settings,
    WandbSettings,
    remember,
    remembered,
    with_secrets,
)
from tune_rl.tracking.tracker import TrackerError

_TRACKERS: dict[str, tuple[type[MLflowCallback | WandbCallback], type[Settings]]] = {
    "mlflow": (MLflowCallback, MLflowSettings),
    "wandb": (WandbCallback, WandbSettings),
}


def callbacks_for(
    section: Mapping[str, Any] | None, folder: str | os.PathLike[str]
) -> list[TrackerCallback]:
    """The trackers of a sweep file's `tracking` section, checked but not contacted.

    MLflow is on unless the section turns it off. None means those that the sweep used before.
    """
    folder = Path(folder)
    if section is None:
        return _callbacks(_as_before(folder), folder)
    return _callbacks({"mlflow": {}} | _checked(section), folder)


def sync(folder: str | os.PathLike[str], tracking: Mapping[str, Any] | None = None) -> list[str]:
    """Sends trackers whatever they lack of the sweep in `folder`, and says where to look.

    `tracking` has the form of a sweep file's section, as in `{"wandb": {"project": "apex"}}`, and
    adds to the settings that the sweep ran with. Left out, it means the trackers that the sweep
    ran with, or MLflow if there were none. Raises TrackerError if a record is still not whole.
    """
    folder = Path(folder).expanduser().resolve()
    reader = JournalReader(folder, keep_metrics=False)
    reader.refresh()
    if reader.sweep.running:
        raise ConfigError(f"The sweep in {folder} is still running. Sync it once it has stopped.")
    before = _as_before(folder)
    section: dict[str, dict[str, Any] | None] = {**before} or {"mlflow": {}}
    if tracking:
        section = {
            key: None if settings is None else before.get(key, {}) | settings
            for key, settings in _checked(tracking).items()
        }
    lines, failures = [], []
    for callback in _callbacks(section, folder):
        tracker = callback.tracker(folder)
        if failure := BackgroundFeed(Feed(folder, tracker, callback.settings)).finish():
            failures.append(f"{tracker.label} still lacks part of the sweep: {failure}.")
        else:
            lines.append(tracker.where())
            if callback.key not in before:
                remember(folder, callback.key, callback.settings)
    if failures:
        raise TrackerError("\n".join(failures + lines))
    return lines


def _checked(section: Mapping[str, Any]) -> dict[str, dict[str, Any] | None]:
    """Each tracker's settings, or None if it is turned off."""
    if not isinstance(section, Mapping):
        raise ConfigError("tracking: must be a mapping, such as {wandb: {project: apex}}.")
    checked: dict[str, dict[str, Any] | None] = {}
    for key, settings in section.items():
        if key not in _TRACKERS:
            hint = did_you_mean(str(key), _TRACKERS) or " Use 'mlflow' or 'wandb'."
            raise ConfigError(f"tracking.{key}: unknown tracker.{hint}")
        if isinstance(settings, Mapping):
            checked[key] = dict(settings)
        elif settings is None or isinstance(settings, bool):
            checked[key] = None if settings is False else {}
        else:
            raise ConfigError(f"tracking.{key}: must be true, false or a mapping of settings.")
    return checked


def _as_before(folder: Path) -> dict[str, dict[str, Any]]:
    before = remembered(folder)
    if uri := before.get("mlflow", {}).get("tracking_uri"):
        before["mlflow"]["tracking_uri"] = with_secrets(uri)
    return before


def _callbacks(section: Mapping[str, dict[str, Any] | None], folder: Path) -> list[TrackerCallback]:
    callbacks: list[TrackerCallback] = []
    for key, (callback_class, settings_class) in _TRACKERS.items():
        if (given := section.get(key)) is not None:
            settings = settings_class.parse(given, prefix=f"tracking.{key}.")
            callbacks.append(callback_class(**settings.model_dump(), folder=folder))
    return callbacks
