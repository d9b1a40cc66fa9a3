"""Every use of the private parts of Tune's trials. Each has a test that runs real Tune."""

import copy
from typing import Any

from ray.train._internal.session import _TrainingResult
from ray.train._internal.storage import get_fs_and_path
from ray.tune import Checkpoint
from ray.tune.experiment import Trial
from ray.tune.impl.placeholder import _RefResolver


def read_note(trial: Trial, name: str) -> Any:
    return getattr(trial.run_metadata, name, None)


def write_note(trial: Trial, name: str, value: Any) -> None:
    """Keeps JSON data with a trial. Tune saves and resumes trials, but not their scheduler."""
    setattr(trial.run_metadata, name, value)
    trial.run_metadata.invalidate_cache()


def holds_placeholder(value: Any) -> bool:
    """Whether Tune has put a token in the place of an object, until the config reaches a trial."""
    if isinstance(value, dict):
        return any(map(holds_placeholder, value.values()))
    if not isinstance(value, list | tuple):
        return False
    return _RefResolver.TOKEN in value[:1] or any(map(holds_placeholder, value))


def start_from(trial: Trial, checkpoint: Checkpoint, metrics: dict[str, Any]) -> None:
    """Makes a new trial go on from a checkpoint, with the iteration count that `metrics` has."""
    _manager(trial)._latest_checkpoint_result = _TrainingResult(checkpoint, metrics)


def start_over(trial: Trial) -> None:
    _manager(trial)._latest_checkpoint_result = None


def latest_save(trial: Trial) -> Any:
    """The `checkpoint` that the trial would go on from, and its `metrics`; or None."""
    return trial.latest_checkpoint_result


def take_over(controller: Any, trial: Trial, config: dict[str, Any], saved: Any) -> None:
    """Pauses a running trial, to go on with `config` from another's `latest_save`."""
    controller.pause_trial(trial, should_checkpoint=False)
    trial.set_config(config)
    start_from(trial, copy.copy(saved.checkpoint), dict(saved.metrics))


def use_folder(trial: Any, name: str, last_checkpoint_number: int) -> None:
    """Makes a new trial save in the folder `name`, after the checkpoints that are there."""
    trial.relative_logdir = trial.storage.trial_dir_name = name
    trial.storage.current_checkpoint_index = last_checkpoint_number


def carry_over(old: Any, new: Trial) -> None:
    """Makes a new trial go on where one that Tune has given up was, with the retries left to it."""
    use_folder(new, old.relative_logdir, old.storage.current_checkpoint_index)
    _manager(new)._latest_checkpoint_result = latest_save(old)
    new.max_failures = old.max_failures - old.num_failures


def checkpoint_folders(trial: Any) -> tuple[str, str]:
    """The folder of all trials on storage, and the trial's own."""
    return trial.storage.experiment_fs_path, trial.storage.trial_fs_path


def withhold(trial: Trial, saved: Any) -> bool:
    """Puts one of the trial's checkpoints out of reach of `num_to_keep`, if it is not already."""
    tracked = _manager(trial)._checkpoint_results
    if saved not in tracked:
        return False
    tracked.remove(saved)
    trial.run_metadata.invalidate_cache()
    return True


def give_back(trial: Trial, saved: Any) -> None:
    """Undoes `withhold`."""
    manager = _manager(trial)
    manager._checkpoint_results.insert(0, saved)
    manager._checkpoint_results.sort(key=manager._get_checkpoint_score)
    trial.run_metadata.invalidate_cache()


def forget_checkpoints(trial: Trial) -> None:
    """Drops Tune's list of the trial's checkpoints, which holds a whole result for each."""
    _manager(trial)._checkpoint_results.clear()


def schedule_save(controller: Any, trial: Trial) -> None:
    controller._schedule_trial_save(trial)


def open_storage(location: str) -> tuple[Any, str]:
    """The filesystem that Tune uses for a path or URI, and the path on it."""
    return get_fs_and_path(location)


def _manager(trial: Trial) -> Any:
    return trial.run_metadata.checkpoint_manager
