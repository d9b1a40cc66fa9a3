"""One call of `tune.run`, with Ray started for it and Tune's own output turned off."""

import logging
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ray import tune
from ray.tune.schedulers import TrialScheduler
from ray.tune.utils import flatten_dict

from tune_rl._ray.cluster import has_autoscaler
from tune_rl._ray.output import WorkerOutput
from tune_rl.errors import ConfigError, ConfigWarning, StorageError, cannot_write, did_you_mean
from tune_rl.records.history import Sweep
from tune_rl.records.journal import JournalWriter
from tune_rl.search.adapters.population import Pbt
from tune_rl.search.adapters.trial_source import TrialSource
from tune_rl.sweep.best_policy import BestPolicyWriter
from tune_rl.sweep.checkpoints import CheckpointKeeper
from tune_rl.sweep.faults import Faults
from tune_rl.sweep.file.code import with_users_code
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.folder import LOCK_FILE, TRIALS, SweepFolder
from tune_rl.sweep.progress import Progress
from tune_rl.sweep.replays import ReplayCleaner
from tune_rl.sweep.signals import StopSignals
from tune_rl.sweep.waiting import Waiting
from tune_rl.tracking import JournalCallback
from tune_rl.workers.cluster import (
    capacity,
    environment_defaults,
    largest_equal_part,
    nodes_without,
    on_each_node,
    using_ray,
)
from tune_rl.workers.resources import check_bundles, request_for

_SAVES = 10  # in a run, at most, unless the sweep has a `checkpoint_interval`
_TUNE_SETTINGS = {
    # The journal is the record. Tune's loggers cost more than all else that the driver does with
    # a result, and its snapshots of the whole sweep grow with the number of trials.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",  # TrialSource sets the pace
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a custom metric may come only later
    "RAY_AIR_NEW_OUTPUT": "0",
}
# Tune's warnings are about settings that a sweep file does not have.
_LOG_LEVELS = {
    "ray.tune": logging.ERROR,
    "ray.tune.tune": logging.CRITICAL,
    "ray.tune.execution.experiment_state": logging.CRITICAL,  # on snapshots that are never read
    "ray.train._internal.syncer": logging.CRITICAL,
}


@dataclass
class Session:
    """Runs trials into a folder, on a Ray that is up."""

    folder: SweepFolder
    joined: bool  # the cluster is someone else's, and may grow
    progress: bool
    signals: StopSignals
    output: WorkerOutput

    def run(
        self,
        source: TrialSource,
        count: int | None,
        *,
        past: Sweep,
        stopper: Callable[[str, dict[str, Any]], bool],
        scheduler: TrialScheduler | None = None,
        trackers: Sequence[tune.Callback] = (),
        deadline: float = math.inf,
        is_timed: bool = True,
        conclude: Callable[[JournalWriter], None],
        trainable: type | None = None,
    ) -> bool:
        """Returns False if the time budget, if it `is_timed`, ran out.

        `trainable` replaces the plan's, for runs that share a replay.
        Ctrl-C raises KeyboardInterrupt.
        """
        if self.signals.received:
            raise KeyboardInterrupt
        plan, settings = self.folder.plan, self.folder.settings
        population = isinstance(scheduler, Pbt)
        source.max_concurrent = math.inf if population else settings.max_concurrent_trials
        source.may_grow = self.joined
        if not has_autoscaler():
            source.cpu_share = _cpu_share(plan, settings.max_concurrent_trials)
        seconds = settings.time_budget_s if is_timed else None
        if math.isfinite(deadline):
            seconds = max(deadline - time.monotonic(), 0.001)
        journal = JournalCallback(
            self.folder.path,
            name=settings.name,
            metric=settings.metric,
            mode=settings.mode,
            resumable=True,
        )
        interval = settings.checkpoint_interval or max(settings.timesteps // _SAVES, 1)
        keeper = CheckpointKeeper(
            plan.with_roles(past),
            None if population else interval,
            seconds,
            waits_for_score=not (settings.checkpoint_interval or trainable),
        )
        faults, waiting = Faults(keeper, self.output, self.signals), Waiting(source)
        source.excuse = faults.excuse
        callbacks = [
            _RecommendationWriter(source, conclude, journal),
            journal,
            faults,
            keeper,
            waiting,
        ]
        guard = _MetricGuard(settings.metric, stopper)
        storage_path, name = self.folder.storage
        if plan.long_run and is_timed:
            callbacks.append(BestPolicyWriter(self.folder, journal, seconds))
        if not population:  # whose trials may borrow the checkpoints of those that have ended
            callbacks.append(ReplayCleaner(self.folder.path, self.folder.storage))
        with _tune_as_a_library(), ExitStack() as stack:
            if self.progress:
                progress = Progress(self.folder.path, settings, count, waiting)
                callbacks.append(stack.enter_context(progress))
            tune.run(
                with_users_code(trainable or plan.trainable),
                name=name,
                storage_path=storage_path,
                search_alg=source,
                scheduler=scheduler,
                metric=settings.metric,
                mode=settings.mode,
                stop=guard,
                time_budget_s=seconds,
                max_failures=settings.max_retries,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=not plan.is_function),
                callbacks=[*callbacks, *trackers],
                reuse_actors=True,
                raise_on_failed_trial=False,
                verbose=0,
                progress_reporter=tune.CLIReporter(),  # the one for Jupyter would clear the cell
            )
        for snapshot in (self.folder.path / TRIALS).glob("experiment_state-*.json"):
            snapshot.unlink()  # large, full of pickles, and never read
        if guard.error:
            raise guard.error
        if not source.is_finished():
            raise KeyboardInterrupt  # Tune took the signal, and returned
        return source.completed


@dataclass(eq=False)
class _RecommendationWriter(tune.Callback):
    """Writes the recommendation before the journal closes, so that the trackers get it."""

    source: TrialSource
    conclude: Callable[[JournalWriter], None]
    recorder: JournalCallback

    def on_experiment_end(self, trials: Any, **info: Any) -> None:
        if self.source.is_finished() and (journal := self.recorder.journal):
            self.conclude(journal)


class _MetricGuard(tune.Stopper):
    """Wraps a stopper, and ends the whole sweep if its first result lacks the metric."""

    def __init__(self, metric: str, stopper: Callable[[str, dict[str, Any]], bool]) -> None:
        self._unchecked = None if "custom_metrics/" in metric else metric
        self._stopper = stopper
        self.error: ConfigError | None = None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        metric, self._unchecked = self._unchecked, None
        if metric and not isinstance((flat := flatten_dict(result)).get(metric), Real):
            hint = did_you_mean(metric, (key for key in flat if isinstance(flat[key], Real)))
            self.error = ConfigError(f"metric: trials report no number {metric!r}.{hint}")
        return self._stopper(trial_id, result)

    def stop_all(self) -> bool:
        return self.error is not None


@contextmanager
def session(folder: SweepFolder, address: str | None, progress: bool) -> Iterator[Session]:
    """Joins Ray or starts it, and in that case stops it afterwards."""
    try:
        with StopSignals() as signals, ExitStack() as until_ray_is_down, ExitStack() as stack:
            try:
                started = stack.enter_context(using_ray(address))
            except SystemExit:  # from the SIGTERM handler of `ray.init`
                raise KeyboardInterrupt from None
            signals.install()
            output = until_ray_is_down.enter_context(WorkerOutput())
            _check_cluster(folder)
            yield Session(folder, not started, progress, signals, output)
    except (StorageError, ConnectionError):
        raise
    except OSError as error:  # from the files that Ray, Tune and the trackers keep
        raise cannot_write(error.filename or folder.storage[0], error) from error


def _cpu_share(plan: Plan, count: int | None) -> float:
    """The share of its requested cores that a trial reserves, so that `count` trials fit."""
    if not count:
        return 1.0
    typical = plan.typical_config
    bundles = plan.function_bundles() if plan.is_function else request_for(plan.parse(typical))

    def fitting(resource: str) -> float:
        needed = sum(bundle.get(resource, 0) for bundle in bundles)
        return capacity(resource)[0] / needed if needed else math.inf

    if (at_once := int(min(fitting("GPU") + 0.01, count))) < count:
        message = f"max_concurrent_trials: the GPUs hold only {at_once} trials. Lower num_gpus."
        warnings.warn(message, ConfigWarning, stacklevel=2)
    if len(bundles) == 1 and (cpus := bundles[0].get("CPU")):
        return min(largest_equal_part(on_each_node("CPU"), max(at_once, 1)) / cpus, 1.0)
    return min(fitting("CPU") / max(at_once, 1), 1.0)


def _check_cluster(folder: SweepFolder) -> None:
    """On a cluster that is too small, each trial would fail for good."""
    if folder.plan.is_function:
        check_bundles(folder.plan.function_bundles(), "what tune.with_resources asks for")
    else:
        request_for(folder.plan.parse(folder.plan.typical_config))
    if not folder.settings.storage and (nodes := nodes_without(folder.path / LOCK_FILE)):
        raise ConfigError(
            f"The node at {nodes[0]} does not see {folder.path}, so its checkpoints would be lost. "
            "Give --out a folder that all nodes mount, or set `storage` in the sweep file."
        )


@contextmanager
def _tune_as_a_library() -> Iterator[None]:
    """Applies our settings to Tune, and afterwards leaves the process as it was."""
    with ExitStack() as stack:
        stack.enter_context(environment_defaults(_TUNE_SETTINGS))
        for name, level in _LOG_LEVELS.items():
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        # Tune's handler stays in place after a run, and would swallow the next Ctrl-C.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        yield
