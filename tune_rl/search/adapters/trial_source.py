"""Hands Tune its trials, one at a time.

A sweep does not use Tune's own resume. That state is seconds behind the journal, is not written
atomically, and starts the sweep over when it is damaged.
"""

import contextlib
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError
from ray.tune.execution.placement_groups import resource_dict_to_pg_factory
from ray.tune.experiment import Trial
from ray.tune.search import SearchAlgorithm

from tune_rl._ray.trials import carry_over, read_note, start_from, use_folder, write_note
from tune_rl.config.dicts import to_json
from tune_rl.errors import CheckpointError, ConfigError, DivergenceError, EndlessEpisodeError
from tune_rl.records import results
from tune_rl.records.roles import Role

# A second attempt would end the same way.
_FINAL_ERRORS = (ConfigError, EndlessEpisodeError, DivergenceError, CheckpointError)


@dataclass
class Start:
    """A trial to run, and where from."""

    trial_id: str
    config: dict[str, Any]
    searched: dict[str, Any] = field(default_factory=dict)
    checkpoint: results.Checkpoint | None = None
    last_checkpoint_number: int = -1
    replaces: Trial | None = None
    role: Role | None = None  # of a trial that the journal does not know yet


def tune_checkpoint(checkpoint: results.Checkpoint, filesystem: Any) -> tune.Checkpoint:
    return tune.Checkpoint(checkpoint.location.split("://")[-1], filesystem=filesystem)


def tune_result(checkpoint: results.Checkpoint) -> dict[str, Any]:
    """The result that Tune would have kept with the checkpoint."""
    result = checkpoint.result
    return result.metrics | {"trial_id": result.trial_id, "timesteps_total": result.timesteps}


def _with_share(bundle: dict[str, float], share: float) -> dict[str, float]:
    """Ray takes fractions of a core only below one, and only to four places."""
    cpus = bundle.get("CPU", 0) * share
    if not cpus:
        return bundle
    if cpus >= 1:
        return bundle | {"CPU": math.floor(cpus)}
    return bundle | {"CPU": max(math.floor(cpus * 1e4), 1) / 1e4}


class _SourcedTrial(Trial):
    excuse: Callable[[Trial, Any], bool]
    requested: Any = None  # Tune's `resources_per_trial`
    cpu_share = 1.0
    placement_group_factory: Any
    _handled: Any = None

    def create_placement_group_factory(self) -> None:
        """Tune itself refuses `resources_per_trial` for a Trainable that asks for its own."""
        super().create_placement_group_factory()  # type: ignore[no-untyped-call]
        if isinstance(self.requested, dict):
            self.placement_group_factory = resource_dict_to_pg_factory(self.requested)
        elif self.requested:
            self.placement_group_factory = self.requested
        if self.cpu_share < 1:
            request: Any = self.placement_group_factory
            bundles = [_with_share(bundle, self.cpu_share) for bundle in request.bundles]
            self.placement_group_factory = tune.PlacementGroupFactory(bundles, request.strategy)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {key: state[key] for key in state if key not in ("excuse", "requested", "_handled")}

    def handle_error(self, exc: Any = None) -> None:
        if exc is self._handled:  # Tune reports twice an actor that dies between two trials
            return
        self._handled = exc
        # An error in the actor's constructor arrives only as text.
        in_setup = isinstance(exc, RayActorError) and exc.actor_init_failed
        named = any(f"{error.__name__}: " in str(exc) for error in _FINAL_ERRORS)
        if self.excuse(self, exc):
            if self.max_failures >= 0:  # or else it has no limit
                self.max_failures += 1
        elif isinstance(exc, _FINAL_ERRORS) or (in_setup and named):
            self.max_failures = 0
        with contextlib.suppress(OSError):  # it writes the error to a disk that may be full
            super().handle_error(exc)


class TrialSource(SearchAlgorithm):
    """Makes a trial only when there is room for it.

    So a strategy knows all it can, the trial takes over the actor of the one that just ended,
    and Tune's queue stays short however large the sweep is.
    """

    max_concurrent: float | None = None
    may_grow = False  # then one trial more than fits is made, for an autoscaler to see
    cpu_share = 1.0  # of the cores that a trial asks for, which it reserves

    def __init__(self, starts: Iterable[Start] = ()) -> None:
        self._starts = deque(starts)
        self.live: dict[str, Trial] = {}
        self._cluster: dict[str, float] = {}
        self._counted_at = -math.inf
        self.timed_out = False
        # Whether an error is not the trial's fault, and so does not count towards its retries.
        self.excuse: Callable[[Trial, Any], bool] = lambda trial, error: False

    @property
    def total_samples(self) -> int:
        return len(self._starts) or 1

    @property
    def completed(self) -> bool:
        return not self.live and not self._has_next()

    def queue(self, start: Start) -> None:
        self._starts.append(start)

    def _has_next(self) -> bool:
        return bool(self._starts)

    def add_configurations(self, experiments: Any) -> None:
        self._spec = experiments[0].spec

    def next_trial(self) -> Trial | None:
        if self.timed_out or not self._has_room() or not self._has_next():
            return None
        start, spec = self._starts.popleft(), self._spec
        trial = self.live[start.trial_id] = _SourcedTrial(
            spec["run"],
            trial_id=start.trial_id,
            config=start.config,
            evaluated_params=start.searched,
            storage=spec["storage"],
            checkpoint_config=spec["checkpoint_config"],
            stopping_criterion=dict(spec["stop"]),
            max_failures=spec["max_failures"],
            trial_name_creator=spec.get("trial_name_creator"),
            log_to_file=spec.get("log_to_file"),
        )
        write_note(trial, "role", start.role and to_json(start.role.to_dict()))
        use_folder(trial, start.trial_id, start.last_checkpoint_number)
        trial.excuse, trial.requested = self.excuse, spec.get("resources_per_trial")
        trial.cpu_share = self.cpu_share
        if start.replaces:
            carry_over(start.replaces, trial)
        if start.checkpoint:
            checkpoint = tune_checkpoint(start.checkpoint, spec["storage"].storage_filesystem)
            start_from(trial, checkpoint, tune_result(start.checkpoint))
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial = self.live.pop(trial_id, None)
        if trial and error and trial.should_recover():
            # Tune never retries a trial that fails while it takes over another's actor.
            write_note(trial, "replaced", True)
            role = (saved := read_note(trial, "role")) and Role.from_dict(saved)
            searched = trial.evaluated_params
            self.queue(Start(trial_id, trial.config, searched, replaces=trial, role=role))
        else:
            self._ended(trial_id, result, error)

    def _ended(self, trial_id: str, result: Any, error: bool) -> None:
        """For subclasses: the trial will not run again."""

    def is_finished(self) -> bool:
        # Not as soon as the last trial is made: from then on, Tune would stop reusing actors.
        return self.timed_out or self.completed

    def set_finished(self) -> None:
        self.timed_out = True

    def _has_room(self) -> bool:
        if self.max_concurrent:
            return len(self.live) < self.max_concurrent
        if time.monotonic() - self._counted_at > 5:
            self._cluster, self._counted_at = ray.cluster_resources(), time.monotonic()
        reserved: Counter[str] = Counter()
        for trial in self.live.values():
            request: Any = trial.placement_group_factory
            reserved.update(request.required_resources)
        # The next trial is taken to need as much as the average one.
        another = 0 if self.may_grow else 1 / max(len(self.live), 1)
        return all(
            amount * (1 + another) <= self._cluster.get(name, 0) + 0.01
            for name, amount in reserved.items()
        )
