"""Every use of a private attribute of Tune's `Trainable`."""

import logging
import time
import uuid
from pathlib import Path
from typing import Any

from ray import tune

from tune_rl._ray.worker_hook import exit_quietly


class TuneTrainable(tune.Trainable):
    @property
    def under_tune(self) -> bool:
        return self._storage is not None

    @property
    def storage(self) -> Any:
        return self._storage

    @property
    def trial_key(self) -> str:
        """It tells the trial from all others in the cluster, and from a rerun in its folder."""
        return f"{self.storage.trial_fs_path}:{self.logdir}"

    def _setup_logdir(self) -> None:
        """Used directly, a trainer makes its folder only when `save()` needs it."""
        if self.under_tune:
            # It announces every checkpoint, which would bury a sweep's progress.
            logging.getLogger("ray.train._internal.storage").setLevel(logging.WARNING)
            exit_quietly()
            super()._setup_logdir()  # type: ignore[no-untyped-call]
        else:
            name = (
                f"{type(self).__name__}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex:.6}"
            )
            self._logdir = str(Path.home() / "ray_results" / name)  # type: ignore[assignment]

    @property
    def tune_counters(self) -> dict[str, Any]:
        return {"training_iteration": self._iteration, "time_total_s": self._time_total}

    @tune_counters.setter
    def tune_counters(self, counters: dict[str, Any]) -> None:
        self._iteration, self._time_total = counters["training_iteration"], counters["time_total_s"]
        self._iterations_since_restore, self._time_since_restore = 0, 0.0
        self._restored = True
