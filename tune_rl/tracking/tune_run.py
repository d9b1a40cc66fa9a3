"""What a callback needs to know about its `tune.run` and is not told.

Tune gives callbacks neither the metric, nor the storage, nor who decided to stop a trial. Every
use of Tune's private names for tracking is in this file.
"""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.fs
from ray import tune
from ray._common.usage.usage_lib import usage_stats_enabled
from ray.air._internal import usage
from ray.tune.experiment import Trial
from ray.tune.result import DEFAULT_METRIC
from ray.tune.schedulers import PopulationBasedTraining
from ray.tune.stopper import CombinedStopper, TimeoutStopper
from ray.tune.utils import flatten_dict

from tune_rl.errors import ConfigError

_count_for_statistics = usage.tag_callbacks


def skip_unreported_statistics() -> None:
    """To count callbacks for Ray's usage statistics, `tune.run` imports MLflow and W&B, even when
    those statistics are off. That holds up the first trial by two seconds.
    """
    usage.tag_callbacks = lambda callbacks: (
        usage_stats_enabled() and _count_for_statistics(callbacks)
    )


class TuneRun:
    """The `tune.run` (or `Tuner.fit`) that is calling a callback's `setup` right now."""

    def __init__(self) -> None:
        run = _locals_of(tune.run)
        if not run:
            raise ConfigError("This callback works only in `callbacks` of tune.run or tune.Tuner.")
        self._controller = run["runner"]
        self._scheduler = self._controller.scheduler_alg
        storage = self._controller._storage
        self.name: str = storage.experiment_dir_name
        self.filesystem: pyarrow.fs.FileSystem = storage.storage_filesystem
        self.mutates = isinstance(self._scheduler, PopulationBasedTraining)
        self.callbacks: list[tune.Callback] = list(self._controller._callbacks)

        self.metric: str | None = None
        self.mode: str | None = None
        for metric, mode in (
            (run["metric"], run["mode"]),
            (self._scheduler.metric, getattr(self._scheduler, "_mode", None)),
        ):
            if not self.metric and isinstance(metric, str) and metric != DEFAULT_METRIC:
                self.metric, self.mode = metric, mode

    @property
    def folder(self) -> Path:
        """Tune's folder for the experiment, or a local one of that name if Tune's is remote."""
        if isinstance(self.filesystem, pyarrow.fs.LocalFileSystem):
            return Path(self._controller.experiment_path)
        return Path.home() / "ray_results" / self.name

    def watch_stopper(self) -> None:
        """Starts noting the stopper's decisions, which look to callbacks like the scheduler's."""
        self._stopper = self._controller._stopper = _WatchedStopper(self._controller._stopper)

    def why_stopped(self, trial: Trial, result: dict[str, Any]) -> tuple[str, str]:
        """Status and reason, during `on_trial_result` for a result that is marked done."""
        flat = flatten_dict(result)
        for key, limit in trial.stopping_criterion.items():
            if key in flat and flat[key] >= limit:
                return "finished", f"reached {key} {limit}"
        if self._stopper.stopped_trial or self._stopper.was_done:
            default = "stop condition met" if self._stopper.stopped_trial else "completed"
            return "finished", str(result.get("stop_reason") or default)
        # ASHA and HyperBand also stop the trials that make it to the end.
        clock = getattr(self._scheduler, "_time_attr", None)
        end = getattr(self._scheduler, "_max_t", getattr(self._scheduler, "_max_t_attr", None))
        if end is not None and clock in flat and flat[clock] >= end:
            return "finished", f"reached {clock} {end}"
        return "pruned", why_pruned(trial)

    def why_all_stopped(self) -> str | None:
        """The reason, if the stopper ended the whole sweep."""
        if not self._stopper.stopped_all:
            return None
        return "time budget spent" if _timed_out(self._stopper.inner) else "sweep's stop condition"

    def location(self, checkpoint: tune.Checkpoint) -> str:
        """A path for a local checkpoint, a URI for any other."""
        if isinstance(checkpoint.filesystem, pyarrow.fs.LocalFileSystem):
            return str(checkpoint.path)
        return f"{self.filesystem.type_name}://{checkpoint.path}"


def why_pruned(trial: Trial) -> str:
    """Our schedulers leave their reason on the trial. Ray's give none."""
    return getattr(trial.run_metadata, "pruned_because", None) or "stopped early by the scheduler"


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


class _WatchedStopper(tune.Stopper):
    def __init__(self, inner: tune.Stopper) -> None:
        self.inner = inner
        self.was_done = False
        self.stopped_trial = False
        self.stopped_all = False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        # Tune asks the stopper first, so `done` is still the Trainable's own word here.
        self.was_done = bool(result.get("done"))
        self.stopped_trial = bool(self.inner(trial_id, result))
        return self.stopped_trial

    def stop_all(self) -> bool:
        stop = bool(self.inner.stop_all())
        self.stopped_all |= stop
        return stop

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune's saved state holds the user's stopper, as it would without this watcher.
        return copy.copy, (self.inner,)


def _timed_out(stopper: tune.Stopper) -> bool:
    if isinstance(stopper, CombinedStopper):
        return any(_timed_out(part) for part in stopper._stoppers)
    return isinstance(stopper, TimeoutStopper) and stopper._budget <= 0


def _locals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The variables of the innermost call of `function` that is under way; empty if none is."""
    code = inspect.unwrap(function).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}
