"""Runs a sweep, resumes it, and extends its best trials."""

import math
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.utils import flatten_dict

from tune_rl.algorithms.registry import config_class
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.summary import ranking
from tune_rl.schedules import schedule_value
from tune_rl.search.checks import typical_values
from tune_rl.search.spaces import positive_steps
from tune_rl.sweep.file.plan import (
    Source,
    check_runnable,
    plan_sweep,
    scheduler_for,
    stopper_for,
    trial_config,
)
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.resuming import has_ended, recall, restart, searched_values
from tune_rl.sweep.samplers import sampler_for
from tune_rl.sweep.session import Session, session
from tune_rl.sweep.trial_source import Start
from tune_rl.tracking import callbacks_for
from tune_rl.workers.resources import request_for

Folder = str | os.PathLike[str]


def run_sweep(
    sweep: Source,
    out: Folder | None = None,
    *,
    address: str | None = None,
    progress: bool = True,
    **overrides: Any,
) -> dict[str, Any]:
    """Runs a sweep file, or a dict with the same keys, and returns what summary.json holds.

    `out` defaults to a new folder under runs/. `address` joins a Ray cluster. Other keywords
    replace keys of the file. Ctrl-C raises KeyboardInterrupt, and `resume_sweep` goes on.
    """
    settings = plan_sweep(sweep, overrides)
    with SweepFolder.claim(out or default_folder(), settings) as folder:
        trackers = callbacks_for(settings.tracking, folder.path)
        for tracker in trackers:
            tracker.check()
        folder.check_storage()
        with session(folder, address, progress) as running:
            # A request that the cluster can never meet is refused while the folder is still free.
            typical = trial_config(settings, typical_values(settings.ranges))
            request_for(config_class(settings.algorithm).parse(typical, warn=False))
            folder.save()
            with _outcome_on_interrupt(folder):
                _search(running, folder.read(), trackers)
        return folder.write_outcome()


def default_folder() -> str:
    return os.path.join("runs", time.strftime("%Y%m%d-%H%M%S"))


def resume_sweep(
    folder: Folder, *, address: str | None = None, progress: bool = True
) -> dict[str, Any]:
    """Finishes a sweep or an extension that was stopped or killed, and returns its summary."""
    with SweepFolder.open(folder) as opened:
        past = opened.read(keep_metrics=bool(opened.settings.stop.plateau))
        searching = bool(_numbers_left(opened, past))
        if searching or _to_extend(opened, past):
            check_runnable(opened.settings)
            opened.check_storage()
            with session(opened, address, progress) as running, _outcome_on_interrupt(opened):
                if not searching or _search(running, past, _trackers(opened)):
                    _extend(running)
        return opened.write_outcome()


def extend_sweep(
    folder: Folder,
    timesteps: int | None = None,
    *,
    top: int = 3,
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains the `top` finished trials on to `timesteps` steps in all, and returns the summary.

    The default adds the sweep's `timesteps` to the furthest of them. Schedules hold their last
    value; a ConfigWarning says so if that is a learning rate of zero.
    """
    with SweepFolder.open(folder) as opened:
        settings = opened.settings
        chosen = top_trials(opened.read(), top)
        furthest = max(trial.timesteps for trial in chosen)
        steps = furthest + settings.timesteps if timesteps is None else timesteps
        steps = positive_steps("timesteps", steps)
        chosen = [trial for trial in chosen if trial.timesteps < steps]
        if not chosen:
            raise ConfigError(
                f"timesteps: is the new total, and the best trials already have {furthest:,}."
            )
        check_runnable(settings)
        opened.check_storage()
        for trial in chosen:
            if trial.restart_point()[0] is None:
                raise ConfigError(f"Trial {trial.id} has no checkpoint left to go on from.")
            _warn_if_rate_is_zero(settings, trial, steps)
        with session(opened, address, progress) as running, _outcome_on_interrupt(opened):
            opened.extensions |= {trial.id: steps for trial in chosen}
            opened.save()
            _extend(running)
        return opened.write_outcome()


def top_trials(sweep: Sweep, top: int) -> list[Trial]:
    if top < 1:
        raise ConfigError(f"top: must be at least 1, not {top}.")
    finished = [
        trial
        for trial in ranking(sweep)
        if trial.status == "finished" and math.isfinite(trial.last(sweep.metric))
    ]
    if not finished:
        raise ConfigError(f"No trial has finished. Go on with: tune-rl resume {sweep.folder}")
    return finished[:top]


def _trial_id(number: int) -> str:
    return f"t{number:03d}"


def _numbers_left(folder: SweepFolder, past: Sweep) -> list[int]:
    """The trials that the search still has to start or to finish."""
    ended = {trial.id for trial in past.trials.values() if has_ended(trial)}
    ended |= set(folder.extensions)
    return [n for n in range(folder.settings.total_trials) if _trial_id(n) not in ended]


def _search(running: Session, past: Sweep, trackers: list[Any]) -> bool:
    settings = running.folder.settings
    numbers = _numbers_left(running.folder, past)
    sampler = sampler_for(settings, already_started=len(past.trials))
    scheduler, stopper = scheduler_for(settings), stopper_for(settings)
    recall(past, settings, scheduler, stopper)
    for trial in filter(has_ended, past.trials.values()):
        values, metric = searched_values(settings, trial.initial_config), trial.last(past.metric)
        sampler.tell(trial.id, values, trial.status, trial.timesteps, metric)

    def starts() -> Iterator[Start]:
        for number in numbers:
            if trial := past.trials.get(_trial_id(number)):
                yield restart(trial)
            else:
                values = sampler.suggest(number, _trial_id(number))
                yield Start(_trial_id(number), trial_config(settings, values), values)

    def on_end(trial: TuneTrial, failed: bool) -> None:
        result = flatten_dict(trial.run_metadata.last_result)
        status = "failed" if failed else "finished" if "stop_reason" in result else "pruned"
        steps, metric = result.get("timesteps_total", 0), result.get(settings.metric, math.nan)
        sampler.tell(trial.trial_id, searched_values(settings, trial.config), status, steps, metric)

    return running.run(
        starts(),
        len(numbers),
        past=past,
        stopper=stopper,
        scheduler=scheduler,
        trackers=trackers,
        on_end=on_end,
    )


def _to_extend(folder: SweepFolder, past: Sweep) -> list[Trial]:
    targets = [(past.trials[trial_id], steps) for trial_id, steps in folder.extensions.items()]
    return [
        trial
        for trial, steps in targets
        if not has_ended(trial) or (trial.status == "finished" and trial.timesteps < steps)
    ]


def _extend(running: Session) -> None:
    past = running.folder.read()
    targets = running.folder.extensions

    def stopper(trial_id: str, result: dict[str, Any]) -> bool:
        if done := bool(result["timesteps_total"] >= targets[trial_id]):
            result["stop_reason"] = f"extended to {targets[trial_id]:,} steps"
        return done

    if trials := _to_extend(running.folder, past):
        trackers = _trackers(running.folder)
        running.run(
            map(restart, trials), len(trials), past=past, stopper=stopper, trackers=trackers
        )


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


def _warn_if_rate_is_zero(settings: SweepSettings, trial: Trial, steps: int) -> None:
    config = config_class(settings.algorithm).parse(trial.config, warn=False)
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
