"""Tells the faults of the machine from those of a trial, which alone use up its retries."""

import errno
import os
import re
import warnings
from dataclasses import dataclass
from typing import Any

from pyarrow.fs import FileType
from ray import tune
from ray.exceptions import RayActorError, RayTaskError
from ray.tune.experiment import Trial

from tune_rl._ray.output import WorkerOutput
from tune_rl._ray.trials import checkpoint_folders
from tune_rl.errors import (
    ConfigWarning,
    DamagedCheckpointError,
    EndlessEpisodeError,
    StorageError,
    UnreadableCheckpointError,
)
from tune_rl.sweep.checkpoints import CheckpointKeeper
from tune_rl.sweep.signals import StopSignals

# An error in an actor's constructor arrives only as text.
_NO_SPACE = re.compile(
    rf".*\[errno \d+\] ({os.strerror(errno.ENOSPC)}|{os.strerror(errno.EDQUOT)}).*", re.IGNORECASE
)
_UNREACHABLE = (
    "the trial's node does not see that folder. It has been moved, or is not on storage that all "
    "nodes share"
)


@dataclass(eq=False)
class Faults(tune.Callback):
    """Sees each error of a trial before Tune does, and stops the sweep if it is no use going on."""

    keeper: CheckpointKeeper
    output: WorkerOutput
    signals: StopSignals
    error: StorageError | EndlessEpisodeError | None = None

    def excuse(self, trial: Trial, error: Exception) -> bool:
        """Whether the trial is not to blame, and so may start again."""
        if isinstance(error, RayActorError) and (crash := self.output.crash_of(error)):
            error.error_msg += f"\n{crash}"
        if self.signals.received:  # its processes may have had the signal too
            return True
        if trial.is_restoring and (damage := _damage(trial, error)):
            steps = self.keeper.fall_back(trial)
            start = f"its checkpoint at {steps:,} steps" if steps else "step 0"
            message = f"{damage} Trial {trial.trial_id} goes on from {start}."
            warnings.warn(message, ConfigWarning, stacklevel=1)
            return True
        if isinstance(cause := getattr(error, "cause", None), EndlessEpisodeError | StorageError):
            self.error = self.error or cause
            return True
        if problem := _storage_problem(trial, error):
            self.error = self.error or StorageError(f"{problem.rstrip('.')}.")
        return bool(problem)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self.error:  # only from here does Tune pass an error on as it is
            raise self.error


def _damage(trial: Trial, error: Any) -> str | None:
    """What is wrong with the checkpoint that the trial could not restore, if it is beyond use."""
    if isinstance(cause := getattr(error, "cause", None), DamagedCheckpointError):
        return str(cause)
    checkpoint: Any = trial.checkpoint
    try:
        own, root = checkpoint.filesystem.get_file_info(
            [checkpoint.path, checkpoint_folders(trial)[0]]
        )
    except OSError:
        return None
    is_gone = own.type == FileType.NotFound and root.type == FileType.Directory
    return f"{checkpoint.path} is gone." if is_gone else None


def _storage_problem(trial: Trial, error: Exception) -> str | None:
    text, folder = str(error), checkpoint_folders(trial)[1]
    cause = error.cause if isinstance(error, RayTaskError) else None
    # A training function saves in the middle of its own code.
    is_saving = trial.is_saving or "in persist_current_checkpoint" in text
    if is_saving or trial.is_restoring:
        failure = f"Could not {'write a checkpoint in' if is_saving else 'read from'} {folder}"
        if isinstance(cause, OSError | UnreadableCheckpointError):
            return f"{failure}: {cause}"
        if re.search("Unable to set up cluster storage|no such folder|exist on storage", text):
            return f"{failure}: {_UNREACHABLE}"
    full = _NO_SPACE.search(text)
    return f"Trial {trial.trial_id} found a disk full: {full[0].strip()}" if full else None
