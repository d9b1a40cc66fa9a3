"""Hands Tune its trials: new ones, and those that go on from what the journal says.

Tune's own resume is not used. Its state is seconds behind the journal, is not written
atomically, and starts the sweep over when it is damaged.
"""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError
from ray.tune.experiment import Trial
from ray.tune.search import SearchAlgorithm

from tune_rl._ray.trials import start_from, use_folder
from tune_rl.errors import CheckpointError, ConfigError, DivergenceError
from tune_rl.records import history

# A second attempt would end the same way.
_FINAL_ERRORS = (ConfigError, DivergenceError, CheckpointError)


@dataclass
class Start:
    """A trial to run, and where from."""

    trial_id: str
    config: dict[str, Any]
    searched: dict[str, Any] = field(default_factory=dict)
    checkpoint: history.Checkpoint | None = None
    last_checkpoint_number: int = -1


def checkpoint_number(location: str) -> int:
    found = re.search(r"checkpoint_(\d+)$", location)
    return int(found[1]) if found else -1


def tune_checkpoint(checkpoint: history.Checkpoint, filesystem: Any) -> tune.Checkpoint:
    return tune.Checkpoint(checkpoint.location.split("://")[-1], filesystem=filesystem)


class _Trial(Trial):
    def handle_error(self, exc: Any = None) -> None:
        # An error in the actor's constructor arrives only as text.
        in_setup = isinstance(exc, RayActorError) and exc.actor_init_failed
        named = any(f"{error.__name__}: " in str(exc) for error in _FINAL_ERRORS)
        if isinstance(exc, _FINAL_ERRORS) or (in_setup and named):
            self.max_failures = 0
        super().handle_error(exc)


class TrialSource(SearchAlgorithm):
    """Makes a trial only when there is room for it.

    So the sampler knows all it can, the trial takes over the actor of the one that just ended,
    and Tune's queue stays short however large the sweep is.
    """

    def __init__(
        self,
        starts: Iterator[Start],
        count: int,
        max_retries: int,
        max_concurrent: int | None,
        spare_cpus: float,
        on_end: Callable[[Trial, bool], None] | None = None,
    ) -> None:
        self._starts = starts
        self._count = self._left = count
        self._max_retries = max_retries
        self._max_concurrent = max_concurrent
        self._spare_cpus = spare_cpus
        self._on_end = on_end
        self._live: dict[str, Trial] = {}
        self._cluster_cpus = 0.0
        self._counted_at = -float("inf")
        self.timed_out = False

    @property
    def total_samples(self) -> int:
        return self._count

    @property
    def completed(self) -> bool:
        return not self._left and not self._live

    def add_configurations(self, experiments: Any) -> None:
        self._spec = experiments[0].spec

    def next_trial(self) -> Trial | None:
        if not self._left or self.timed_out or not self._has_room():
            return None
        self._left -= 1
        start = next(self._starts)
        trial = self._live[start.trial_id] = _Trial(
            self._spec["run"],
            trial_id=start.trial_id,
            config=start.config,
            evaluated_params=start.searched,
            storage=self._spec["storage"],
            checkpoint_config=self._spec["checkpoint_config"],
            max_failures=self._max_retries,
        )
        use_folder(trial, start.trial_id, start.last_checkpoint_number)
        if start.checkpoint:
            result = start.checkpoint.result
            checkpoint = tune_checkpoint(start.checkpoint, self._spec["storage"].storage_filesystem)
            metrics = {"trial_id": result.trial_id, "timesteps_total": result.timesteps}
            start_from(trial, checkpoint, result.metrics | metrics)
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial = self._live.pop(trial_id, None)
        if trial and self._on_end:
            self._on_end(trial, error)

    def is_finished(self) -> bool:
        # Not as soon as the last trial is made: from then on, Tune would stop reusing actors.
        return self.completed or self.timed_out

    def set_finished(self) -> None:
        self.timed_out = True

    def _has_room(self) -> bool:
        if self._max_concurrent:
            return len(self._live) < self._max_concurrent
        if time.monotonic() - self._counted_at > 5:
            self._cluster_cpus = ray.cluster_resources().get("CPU", 0.0)
            self._counted_at = time.monotonic()
        requests: list[Any] = [trial.placement_group_factory for trial in self._live.values()]
        reserved = sum(request.required_resources.get("CPU", 1) for request in requests)
        return not self._live or bool(reserved + 0.01 < self._cluster_cpus + self._spare_cpus)
