"""Hands Tune its trials: those of a list, and those that a strategy asks for.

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
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import SearchAlgorithm
from ray.tune.utils import flatten_dict

from tune_rl._ray.trials import carry_over, read_note, start_from, use_folder, write_note
from tune_rl.errors import CheckpointError, ConfigError, DivergenceError
from tune_rl.records import history
from tune_rl.search.strategy import Run, Strategy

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
    replaces: Trial | None = None


def tune_checkpoint(checkpoint: history.Checkpoint, filesystem: Any) -> tune.Checkpoint:
    return tune.Checkpoint(checkpoint.location.split("://")[-1], filesystem=filesystem)


def tune_result(checkpoint: history.Checkpoint) -> dict[str, Any]:
    """The result that Tune would have kept with the checkpoint."""
    result = checkpoint.result
    return result.metrics | {"trial_id": result.trial_id, "timesteps_total": result.timesteps}


class _Trial(Trial):
    excuse: Callable[[Trial, Any], bool]
    _handled: Any = None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {key: state[key] for key in state if key not in ("excuse", "_handled")}

    def handle_error(self, exc: Any = None) -> None:
        if exc is self._handled:  # Tune reports twice an actor that dies between two trials
            return
        self._handled = exc
        # An error in the actor's constructor arrives only as text.
        in_setup = isinstance(exc, RayActorError) and exc.actor_init_failed
        named = any(f"{error.__name__}: " in str(exc) for error in _FINAL_ERRORS)
        if self.excuse(self, exc):
            self.max_failures += self.max_failures >= 0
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

    def __init__(self, starts: Iterable[Start] = ()) -> None:
        self._starts = deque(starts)
        self.live: dict[str, Trial] = {}
        self._cluster: dict[str, float] = {}
        self._counted_at = -math.inf
        self.timed_out = False
        self.fresh_config: dict[str, Any] = {}  # under that of each trial that starts from step 0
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
        trial = self.live[start.trial_id] = _Trial(
            spec["run"],
            trial_id=start.trial_id,
            config=start.config if start.checkpoint else self.fresh_config | start.config,
            evaluated_params=start.searched,
            storage=spec["storage"],
            checkpoint_config=spec["checkpoint_config"],
            stopping_criterion=dict(spec["stop"]),
            max_failures=spec["max_failures"],
        )
        use_folder(trial, start.trial_id, start.last_checkpoint_number)
        trial.excuse = self.excuse
        if start.replaces:
            carry_over(start.replaces, trial)
        if start.checkpoint:
            checkpoint = tune_checkpoint(start.checkpoint, spec["storage"].storage_filesystem)
            start_from(trial, checkpoint, tune_result(start.checkpoint))
        return trial

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if not (trial := self.live.pop(trial_id, None)):
            return
        if error and trial.should_recover():
            # Tune never retries a trial that fails while it takes over another's actor.
            write_note(trial, "replaced", True)
            self.queue(Start(trial_id, trial.config, trial.evaluated_params, replaces=trial))
        else:
            self._ended(trial, result, error)

    def _ended(self, trial: Trial, result: Any, error: bool) -> None:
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
        another = 0 if self.may_grow else 1 / max(len(self.live), 1)
        return all(
            amount * (1 + another) <= self._cluster.get(name, 0) + 0.01
            for name, amount in reserved.items()
        )


class StrategySource(TrialSource):
    """Runs what a strategy asks for, after `starts`, and tells it the results."""

    def __init__(
        self,
        strategy: Strategy,
        config_of: Callable[[Run], dict[str, Any]],
        metric: str,
        mode: str,
        starts: Iterable[Start] = (),
    ) -> None:
        super().__init__(starts)
        self.strategy, self._config_of = strategy, config_of
        self._metric_name, self._sign = metric, 1 if mode == "max" else -1

    def _has_next(self) -> bool:
        if not self._starts and (run := self.strategy.ask()):
            self.queue(Start(run.id, self._config_of(run), run.candidate.values))
        return bool(self._starts)

    def tell(self, run_id: str, result: dict[str, Any]) -> bool:
        """Takes a flat result, and returns whether the run should go on."""
        run, score = self.strategy.runs[run_id], result.get(self._metric_name)
        if (self._metric_name, self._sign) == ("score", 1) and math.isnan(run.untrained):
            early = result["timesteps_total"] <= run.steps / 10
            run.untrained = result.get("episode_reward_mean", math.nan) if early else math.nan
        return self.strategy.tell(
            run,
            result["timesteps_total"],
            math.nan if score is None else self._sign * score,
            result.get("env_steps_this_iter", 0),
            result.get("time_this_iter_s", 0.0),
        )

    def judge(self, trial: Trial, result: dict[str, Any]) -> bool:
        """`tell`, once for each result, however many of Tune's hooks it passes through."""
        mark = [result["training_iteration"], result["time_total_s"]]
        if read_note(trial, "judged") != mark:
            write_note(trial, "judged", mark)
            if not self.tell(trial.trial_id, result):
                steps = result["timesteps_total"]
                write_note(trial, "pruned_because", f"behind other trials at {steps:,} steps")
        return not read_note(trial, "pruned_because")

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.judge(self.live[trial_id], result)

    def _ended(self, trial: Trial, result: Any, error: bool) -> None:
        pruned = read_note(trial, "pruned_because")
        if result:
            self.judge(trial, flatten_dict(result))
        status = "failed" if error else "pruned" if pruned else "finished"
        self.strategy.end(self.strategy.runs[trial.trial_id], status)


class Pruner(FIFOScheduler):
    """Stops the trials that a source's strategy gives up."""

    def __init__(self, source: StrategySource) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._source = source

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if self._source.judge(trial, result) else self.STOP
