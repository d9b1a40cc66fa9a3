"""What Tune does not tell callbacks about their run, read from its trials and its saved state."""

import json
import math
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import cloudpickle
from ray.tune import Stopper
from ray.tune.experiment import Trial
from ray.tune.result import DEFAULT_METRIC
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.stopper import CombinedStopper, NoopStopper, TimeoutStopper

from tune_rl._ray.trials import read_note


class Experiment:
    """The run that a trial belongs to. Tune saves its state in its first step and after its last.

    `objectives` holds each (metric, mode) that the run is known to have, Tune's own first. A mode
    may be None: `tune.run` keeps it nowhere, unlike a Tuner or one of our schedulers.
    """

    def __init__(self, trial: Trial) -> None:
        self.name: str = trial.experiment_dir_name
        self.path: str = trial.remote_experiment_path
        self.filesystem: pyarrow.fs.FileSystem = trial.storage.storage_filesystem  # type: ignore[union-attr]
        self.staging = Path(trial.local_experiment_path)

        metric = self._state()["_metric"]
        objectives: list[Any] = [(metric, None), read_note(trial, "objective") or (None, None)]
        self.mutates = bool(read_note(trial, "mutates"))
        tuner = tuner_config(self.filesystem, self.path)
        if tuner and tuner.metric == metric:  # else an earlier run's
            objectives.append((metric, tuner.mode))
            objectives.append([getattr(tuner.scheduler, key, None) for key in ("_metric", "_mode")])
            self.mutates |= isinstance(tuner.scheduler, PopulationBasedTraining)
        self.objectives = [pair for pair in objectives if pair[0] not in (None, DEFAULT_METRIC)]

    def trial_stoppers(self) -> list[Stopper]:
        """The run's stoppers, but for those that never stop a single trial."""
        return [one for one in self._stoppers() if type(one) not in (NoopStopper, TimeoutStopper)]

    def timed_out(self) -> bool:
        return any(isinstance(one, TimeoutStopper) and one._budget <= 0 for one in self._stoppers())

    def failed_fast(self) -> bool:
        state = self._state()
        return bool(state["_fail_fast"] and state["_has_errored"])

    def _state(self) -> Any:
        return _saved_state(self.staging)["runner_data"]

    def _stoppers(self) -> list[Stopper]:
        return _parts(cloudpickle.loads(bytes.fromhex(self._state()["_stopper"]["value"])))


def _saved_state(staging: Path) -> Any:
    return json.loads(max(staging.glob("experiment_state-*.json")).read_bytes())


def saved_trials(staging: Path) -> list[Trial]:
    """Copies of the trials in Tune's newest snapshot, in the order in which they were made."""
    trials = []
    for state, metadata in _saved_state(staging)["trial_data"]:
        trials.append(Trial.from_json_state(state, stub=True))
        trials[-1].restore_run_metadata(metadata)
    return sorted(trials, key=lambda trial: trial.run_metadata.start_time or math.inf)


def tuner_config(filesystem: pyarrow.fs.FileSystem, experiment_path: str) -> Any:
    """The `TuneConfig` of the Tuner that has used that folder; None if none has."""
    path = f"{experiment_path}/tuner.pkl"
    if not filesystem.get_file_info(path).is_file:
        return None
    with filesystem.open_input_stream(path) as file:
        return cloudpickle.loads(file.readall())["_tune_config"]


def restored_result(trial: Trial) -> dict[str, Any] | None:
    """The result that was saved with the checkpoint from which the trial is about to go on."""
    saved = trial.latest_checkpoint_result
    return saved.metrics if saved else None


def error_text(trial: Trial) -> str:
    """The traceback of the trial's latest failure."""
    # Not trial.get_error(): that reads storage, which gets the file only at Tune's next sync.
    path = Path(trial.error_file) if trial.error_file else None
    if path is None or not path.is_file():
        return "Tune kept no traceback."
    latest = path.read_text(errors="replace").rpartition("Failure # ")[2]
    return latest.partition("\n")[2].strip()


def _parts(stopper: Stopper) -> list[Stopper]:
    if isinstance(stopper, CombinedStopper):
        return [part for inner in stopper._stoppers for part in _parts(inner)]
    return [stopper]
