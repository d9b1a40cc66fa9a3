"""Runs a sweep, resumes it, and extends its best trials."""

import os
import shlex
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from tune_rl._ray.jobs import is_in_job_cache
from tune_rl.config.ranges import positive_steps
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.roles import BUDGETED, JUDGING
from tune_rl.records.standings import best_configs
from tune_rl.schedules import schedule_value
from tune_rl.search.adapters.trial_source import Start, TrialSource
from tune_rl.search.space.algorithm_search import with_final_evaluation
from tune_rl.sweep.file.imports import import_files
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import Source, read_plan
from tune_rl.sweep.file.runnable import check_runnable
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.forecast import forecast
from tune_rl.sweep.limits import with_limits
from tune_rl.sweep.replays import EXTENDED_CONFIGS, lacks_replay
from tune_rl.sweep.resuming import restart
from tune_rl.sweep.searching import SweepSearch
from tune_rl.sweep.session import Session, session
from tune_rl.sweep.starting import prepared_start
from tune_rl.tracking.callbacks import callbacks_for

Folder = str | os.PathLike[str]


def run_sweep(
    sweep: Source,
    out: Folder | None = None,
    *,
    address: str | None = None,
    progress: bool = True,
    **overrides: Any,
) -> dict[str, Any]:
    """Runs a sweep, as `tune-rl run` does.

    Args:
        sweep: A sweep file, or a dict with the same keys.
        out: The sweep's folder. Default: a new one under `runs/`.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.
        **overrides: They replace keys of the file.

    Returns:
        What summary.json holds.

    Raises:
        ConfigError: The sweep cannot run as given, or `out` already holds one.
        StorageError: A disk or a remote store failed.
        KeyboardInterrupt: The sweep was stopped. `resume_sweep` goes on with it.
    """
    started = time.monotonic()
    plan = read_plan(sweep, overrides, for_forecast=progress)
    with SweepFolder.claim(out or default_folder(), plan) as folder, ExitStack() as stack:
        trackers = callbacks_for(plan.settings.tracking, folder.path)
        for tracker in trackers:
            stack.enter_context(closing(tracker)).check()
        folder.check_storage()
        if progress:
            print(*forecast(folder.plan).lines, sep="\n", file=sys.stderr)
        with prepared_start(folder), session(folder, address, progress) as running:
            folder.save()  # only now, so that a cluster that will not do leaves the folder free
            with _outcome_on_interrupt(folder):
                SweepSearch(folder, started).for_search().run(running, trackers)
        return folder.write_outcome()


def default_folder() -> str:
    root = Path.home() / "runs" if is_in_job_cache("runs") else "runs"
    return os.path.join(root, time.strftime("%Y%m%d-%H%M%S"))


def resume_sweep(
    folder: Folder,
    *,
    address: str | None = None,
    progress: bool = True,
    budget: float | None = None,
    trials: int | None = None,
    total_timesteps: int | None = None,
    time_budget_s: float | None = None,
    imports: Sequence[Folder] = (),
) -> dict[str, Any]:
    """Finishes what was stopped or killed in a sweep's folder, or searches further.

    Args:
        folder: The sweep's.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.
        budget: A new total.
        trials: A new total. Under `searcher: auto` it raises the budget by what the new configs, a
            new race and a new check need.
        total_timesteps: A new total, for a search that chooses its run length.
        time_budget_s: Replaces the sweep's.
        imports: The new places of the sweep's Python files, if they have moved.

    Returns:
        What summary.json holds.

    Raises:
        ConfigError: The folder holds no sweep, or the sweep's Python files have changed.
    """
    started = time.monotonic()
    limits = {"budget": budget, "trials": trials, "time_budget_s": time_budget_s}
    limits["total_timesteps"] = total_timesteps
    changes = {key: value for key, value in limits.items() if value is not None}
    with SweepFolder.open(folder, imports) as opened:
        past = opened.read()
        before = opened.settings
        if changes:
            opened.plan = with_limits(opened.plan, changes, past)
        is_same_total = opened.plan.long_run and opened.settings == before and not time_budget_s
        search = None
        if _has_search_left(opened, past, bool(changes) and not is_same_total):
            import_files(opened.settings.imports)
            search = SweepSearch(opened, started).for_search()
        if search and search.is_done:
            search.conclude_late()
            search = None
        if search or _to_extend(opened, past):
            with _resumed_session(opened, address, progress) as running:
                if search and opened.plan.long_run:  # whose stages are sized by the cluster
                    search = SweepSearch(opened, started).for_search()
                if not search or search.run(running, _trackers(opened)):
                    _extend(running)
        if opened.request:
            run_request(opened, address, progress)
        return opened.write_outcome()


@contextmanager
def _resumed_session(folder: SweepFolder, address: str | None, progress: bool) -> Iterator[Session]:
    check_runnable(folder.plan)
    folder.check_storage()
    with session(folder, address, progress) as running, _outcome_on_interrupt(folder):
        folder.save()
        yield running


def run_request(folder: SweepFolder, address: str | None, progress: bool) -> None:
    """Runs the stage that the folder's `request` asks for. Until it ends, a resume does too."""
    import_files(folder.settings.imports)
    stage = SweepSearch(folder).for_request()
    if stage.is_done:
        stage.conclude_late()
    else:
        with _resumed_session(folder, address, progress) as running:
            stage.run(running, _trackers(folder))
    folder.request = None
    folder.save()


def _has_search_left(folder: SweepFolder, past: Sweep, new_limits: bool) -> bool:
    """False for a search that is plainly over, which then needs none of the user's code."""
    trials = [trial for trial in past.trials.values() if trial.role.stage in BUDGETED]
    ended = [
        trial for trial in trials if trial.id not in past.live or trial.id in folder.extensions
    ]
    is_confirmed = any(trial.role.stage in JUDGING for trial in past.trials.values())
    if (folder.settings.is_auto or is_confirmed) and not past.recommendation:
        return True
    if not folder.settings.is_auto:
        return len(ended) < folder.settings.total_trials
    is_concluded = past.is_concluded or folder.request or folder.extensions
    return new_limits or len(ended) < len(trials) or not is_concluded


def extend_sweep(
    folder: Folder,
    timesteps: int | None = None,
    *,
    top: int = EXTENDED_CONFIGS,
    imports: Sequence[Folder] = (),
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains the best configs' runs further, under their own ids, with no scheduler or early stop.

    Schedules keep their last value. A `ConfigWarning` says so if that is a learning rate of zero.

    Args:
        folder: The sweep's.
        timesteps: The new total of each run. Default: the sweep's `timesteps` more.
        top: How many configs.
        imports: The new places of the sweep's Python files, if they have moved.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.

    Returns:
        What summary.json holds.

    Raises:
        ConfigError: No trial has finished, the runs are already that long, or the algorithm is a
            function.
    """
    with SweepFolder.open(folder, imports) as opened:
        settings = opened.settings
        chosen = top_trials(opened.read(), top)
        furthest = max(trial.timesteps for trial in chosen)
        steps = (
            furthest + (furthest if opened.plan.long_run else settings.timesteps)
            if timesteps is None
            else timesteps
        )
        steps = positive_steps("timesteps", steps)
        chosen = [trial for trial in chosen if trial.timesteps < steps]
        if not chosen:
            raise ConfigError(
                f"timesteps: is the new total, and the best trials already have {furthest:,}."
            )
        check_runnable(opened.plan)
        if opened.plan.is_function:
            raise ConfigError(
                "extend: a training function is told its length at the start. Train its winner "
                f"anew with: tune-rl train {shlex.quote(str(folder))} --timesteps {steps}"
            )
        opened.check_storage()
        for trial in chosen:
            if (checkpoint := trial.restart_point()[0]) is None:
                raise ConfigError(f"Trial {trial.id} has no checkpoint left to go on from.")
            has_stored = trial.in_force().get("store_buffer_in_checkpoints")
            if has_stored and lacks_replay(trial, checkpoint, opened.storage[0]):
                warnings.warn(
                    f"Trial {trial.id} goes on with an empty replay, and fills it first. A sweep "
                    f"keeps the replays of its best {EXTENDED_CONFIGS} configs.",
                    ConfigWarning,
                    stacklevel=2,
                )
            _warn_if_rate_is_zero(opened.plan, trial, steps)
        with session(opened, address, progress) as running, _outcome_on_interrupt(opened):
            opened.extensions |= {trial.id: steps for trial in chosen}
            opened.save()
            _extend(running)
        return opened.write_outcome()


def top_trials(sweep: Sweep, top: int) -> list[Trial]:
    if top < 1:
        raise ConfigError(f"top: must be at least 1, not {top}.")
    finished = best_configs(sweep)
    if not finished:
        raise ConfigError(f"No trial has finished. Go on with: tune-rl resume {sweep.folder}")
    return finished[:top]


def _to_extend(folder: SweepFolder, past: Sweep) -> list[Trial]:
    targets = [(past.trials[trial_id], steps) for trial_id, steps in folder.extensions.items()]
    return [
        trial
        for trial, steps in targets
        if not trial.has_ended or (trial.status == "finished" and trial.timesteps < steps)
    ]


def _extend(running: Session) -> None:
    past, plan = running.folder.read(), running.folder.plan
    targets = running.folder.extensions

    def stopper(trial_id: str, result: dict[str, Any]) -> bool:
        if done := bool(result["timesteps_total"] >= targets[trial_id]):
            result["stop_reason"] = f"extended to {targets[trial_id]:,} steps"
        return done

    if trials := _to_extend(running.folder, past):
        trackers = _trackers(running.folder)
        first = plan.settings.algorithms[0]
        starts = [
            _scored_at(restart(trial, plan), trial.role.algorithm or first, targets[trial.id])
            for trial in trials
        ]
        running.run(
            TrialSource(starts),
            len(trials),
            past=past,
            stopper=stopper,
            trackers=trackers,
            conclude=lambda journal: SweepSearch(running.folder).conclude(journal),
        )


def _scored_at(start: Start, algorithm: str, steps: int) -> Start:
    """A trial with an evaluation schedule needs one more entry, or its score would stand still."""
    if (schedule := start.config.get("evaluation_schedule")) and schedule[-1][0] < steps:
        start.config = start.config | {"evaluation_schedule": [*schedule, [steps, schedule[-1][1]]]}
    config = {key: value for key, value in start.config.items() if key != "final_evaluation"}
    start.config = with_final_evaluation(config, algorithm, steps)
    return start


def _trackers(folder: SweepFolder) -> list[Any]:
    """Once they have run, trackers remember their settings, with what sweep.json leaves out."""
    has_run = (folder.path / JOURNAL_FILE).exists()
    return callbacks_for(None if has_run else folder.settings.tracking, folder.path)


@contextmanager
def _outcome_on_interrupt(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if (folder.path / JOURNAL_FILE).exists():
            folder.write_outcome()
        raise


def _warn_if_rate_is_zero(plan: Plan, trial: Trial, steps: int) -> None:
    config = plan.parse(trial.config)
    rates = [
        schedule_value(config.at_step(step).lr_schedule, config.at_step(step).lr, step)
        for step in (trial.timesteps, steps)
    ]
    if not any(rates):
        warnings.warn(
            f"Trial {trial.id}'s learning-rate schedule has already reached zero, so more steps "
            "will not change its weights. To train it longer, run its config again with a longer "
            "schedule, or search with a final_scale above 0.",
            ConfigWarning,
            stacklevel=3,
        )
