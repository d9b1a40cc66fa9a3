"""Replays are most of a sweep's size on disk, so only those stay that a later command reads."""

import contextlib
import time
from pathlib import Path, PurePath
from typing import Any

from pyarrow.fs import FileSelector
from ray import tune

from tune_rl._ray.trials import open_storage
from tune_rl.checkpoint.folders import drop_replay
from tune_rl.errors import CheckpointError
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.reader import JournalReader
from tune_rl.records.results import Checkpoint
from tune_rl.records.standings import best_configs
from tune_rl.search.adapters.trial_source import tune_checkpoint

EXTENDED_CONFIGS = 3  # by default
KEPT_WHILE_RUNNING = 2 * EXTENDED_CONFIGS  # since the order of the configs may yet change
_CLEAN_EVERY_S = 10

Storage = tuple[str, str]  # Tune's `storage_path` and `name`


class ReplayCleaner(tune.Callback):
    """Drops replays as trials end, so that the disk need not hold those of the whole sweep."""

    def __init__(self, folder: Path, storage: Storage) -> None:
        self._reader, self._storage = JournalReader(folder, keep_metrics=False), storage
        self._dropped: set[str] = set()
        self._has_news, self._cleaned_at = False, time.monotonic()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._has_news = True

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._has_news and time.monotonic() - self._cleaned_at > _CLEAN_EVERY_S:
            self._reader.refresh()
            unneeded = _unneeded(self._reader.sweep, KEPT_WHILE_RUNNING, is_running=True)
            _drop([each for each in unneeded if each.location not in self._dropped], self._storage)
            self._dropped |= {each.location for each in unneeded}
            self._has_news, self._cleaned_at = False, time.monotonic()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a resume that a sweep never uses


def drop_unneeded_replays(sweep: Sweep, storage: Storage) -> None:
    """Deletes the replays that no later command needs, once a command has ended."""
    is_over = all(trial.has_ended or trial.status == "paused" for trial in sweep.trials.values())
    kept = EXTENDED_CONFIGS if is_over else KEPT_WHILE_RUNNING
    _drop(_unneeded(sweep, kept, is_running=not is_over), storage)


def _unneeded(sweep: Sweep, configs: int, is_running: bool) -> list[Checkpoint]:
    """`resume` reads those of unfinished trials and their donors, and `extend` the best ones'."""
    # Halving goes on from its latest stage, or while that is still filling, from the one before.
    rounds = sorted({t.role.round for t in sweep.trials.values() if t.role.stage == "halving"})
    open_rounds = rounds[-2 if is_running else -1 :]
    unfinished = [
        trial
        for trial in sweep.trials.values()
        if not trial.has_ended and (trial.status != "paused" or trial.role.round in open_rounds)
    ]
    ended = [t for t in sweep.trials.values() if t not in unfinished and _has_replay_key(t)]
    if not ended:
        return []
    ended += [trial for trial in unfinished if trial.status == "paused"]  # but for their latest
    going_on = [*unfinished, *best_configs(sweep)[:configs]]
    needed = {each.location for trial in going_on if (each := trial.restart_point()[0])}
    return [
        checkpoint
        for trial in ended
        for checkpoint in trial.checkpoints
        if checkpoint.location not in needed
    ]


def _drop(checkpoints: list[Checkpoint], storage: Storage) -> None:
    """Those that a plain `tune.run` has saved elsewhere are the user's, and stay whole."""
    for checkpoint in checkpoints:
        with contextlib.suppress(CheckpointError):  # at worst it takes up space
            filesystem, root = open_storage(storage[0])
            path = tune_checkpoint(checkpoint, filesystem).path
            if PurePath(path).is_relative_to(PurePath(root, storage[1])):
                drop_replay(filesystem, path)


def lacks_replay(trial: Trial, checkpoint: Checkpoint, storage: str) -> bool:
    """Whether a trial that learns from a replay would go on from there with an empty one."""
    if not _has_replay_key(trial):
        return False
    filesystem = open_storage(storage)[0]
    folder = FileSelector(tune_checkpoint(checkpoint, filesystem).path, allow_not_found=True)
    return not any("-replay" in file.base_name for file in filesystem.get_file_info(folder))


def _has_replay_key(trial: Trial) -> bool:
    return "store_buffer_in_checkpoints" in trial.defaults.keys() | trial.config.keys()
