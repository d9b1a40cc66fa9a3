"""Where a run's journal goes and what ranks its trials, from its callbacks and from Tune."""

from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.fs

from tune_rl._ray.experiment import Experiment
from tune_rl.errors import ConfigError
from tune_rl.records.estimates import RETURNS

Given = dict[str, Any]  # a callback's arguments. None leaves one to the others, or to Tune.


class JournalSettings(NamedTuple):
    folder: Path
    name: str
    metric: str
    mode: str
    resumable: bool
    storage: Any  # Tune's filesystem, or None if that is the local one


def journal_settings(each: list[Given], experiment: Experiment, trainable: type) -> JournalSettings:
    given = {setting: _agreed(setting, each) for setting in each[0]}
    if isinstance(experiment.filesystem, pyarrow.fs.LocalFileSystem):
        folder, storage = Path(experiment.path), None
    else:
        folder, storage = Path.home() / "ray_results" / experiment.name, experiment.filesystem
    metric, mode = _objective(given, experiment, trainable)
    folder, name = given["folder"] or folder, given["name"] or experiment.name
    return JournalSettings(folder, name, metric, mode, bool(given["resumable"]), storage)


def _agreed(setting: str, each: list[Given]) -> Any:
    """The one value that the callbacks give for a setting, or None if none gives it."""
    values = {given[setting] for given in each} - {None}
    if len(values) > 1:
        shown = " and ".join(sorted(repr(str(value)) for value in values))
        raise ConfigError(f"{setting}: one run has one journal, but its callbacks give {shown}.")
    return values.pop() if values else None


def _objective(given: Given, experiment: Experiment, trainable: type) -> tuple[str, str]:
    known = experiment.objectives
    if not (given["metric"] or known):
        return "score", given["mode"] or "max"
    metric = given["metric"] or known[0][0]
    modes = [given["mode"], *(mode for key, mode in known if key == metric)]
    if mode := next(filter(None, modes), None):
        return metric, mode
    if hasattr(trainable, "config_class") and metric in RETURNS:
        return metric, "max"
    raise ConfigError(
        f"mode: tune.run does not tell callbacks whether a higher {metric} is better. Give "
        "mode='max' or mode='min' to the tracking callback too."
    )
