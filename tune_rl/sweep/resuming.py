"""Rebuilds from the journal what a stopped sweep knew: where each trial was, and the scheduler."""

import warnings
from collections.abc import Mapping
from typing import Any

from tune_rl.config.dicts import look_up
from tune_rl.errors import ConfigWarning
from tune_rl.records.history import Sweep, Trial
from tune_rl.search.halving import Asha
from tune_rl.search.population import Pb2
from tune_rl.search.stopping import StopWhen
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.trial_source import Start, checkpoint_number


def has_ended(trial: Trial) -> bool:
    return trial.status in ("finished", "pruned", "failed")


def searched_values(settings: SweepSettings, config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: look_up(config, key) for key in settings.ranges}


def restart(trial: Trial) -> Start:
    checkpoint, config = trial.restart_point()
    if checkpoint is None and trial.saved:
        message = f"Trial {trial.id}'s checkpoints are gone, so it starts again from step 0."
        warnings.warn(message, ConfigWarning, stacklevel=2)
    searched = {key: look_up(config, key) for key in trial.searched}
    last_number = max(map(checkpoint_number, trial.saved), default=-1)
    return Start(trial.id, config, searched, checkpoint, last_number)


def recall(past: Sweep, settings: SweepSettings, scheduler: object, stopper: StopWhen) -> None:
    """Shows the scheduler and the stopper the results so far. PBT needs only the checkpoints."""
    if isinstance(scheduler, Asha):
        scheduler.set_search_properties(settings.metric, settings.mode)
    for trial in past.trials.values():
        results = [r.metrics | {"timesteps_total": r.timesteps} for r in trial.results]
        if isinstance(scheduler, Asha):
            scheduler.recall(trial.id, results)
        if isinstance(scheduler, Pb2):
            _recall_gains(scheduler, trial, settings)
        if checkpoint := None if has_ended(trial) else trial.restart_point()[0]:
            for result, metrics in zip(trial.results, results, strict=True):
                if result.offset <= checkpoint.result.offset:
                    stopper.reason(trial.id, metrics)


def _recall_gains(scheduler: Pb2, trial: Trial, settings: SweepSettings) -> None:
    sign = 1 if settings.mode == "max" else -1
    turns = {checkpoint.result for checkpoint in trial.saved.values()}
    turns |= {exploit.replaced for exploit in trial.exploits if exploit.replaced}
    before = None
    for result in trial.results:
        before = result.exploit.source if result.exploit else before
        if result in turns:
            if before:
                points = [(r.timesteps, sign * r.value(settings.metric)) for r in (before, result)]
                scheduler.observe(trial.id, result.config, *points)
            before = result
