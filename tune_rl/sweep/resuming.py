"""Where each trial of a stopped sweep goes on from, and what its stopper and scheduler knew."""

import warnings

from tune_rl.config.dicts import look_up
from tune_rl.errors import ConfigWarning
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.results import Checkpoint, checkpoint_number
from tune_rl.search.adapters.population import Pb2
from tune_rl.search.adapters.stopping import StopWhen
from tune_rl.search.adapters.trial_source import Start
from tune_rl.sweep.file.plan import Plan


def restart(trial: Trial, plan: Plan) -> Start:
    checkpoint, config = trial.restart_point()
    if checkpoint is None and trial.saved:
        message = f"Trial {trial.id}'s checkpoints are gone, so it starts again from step 0."
        warnings.warn(message, ConfigWarning, stacklevel=2)
    searched = {key: look_up(config, key) for key in trial.searched}
    last_number = max(map(checkpoint_number, trial.saved), default=-1)
    return Start(trial.id, plan.as_begun(config), searched, checkpoint, last_number)


def checkpoint_at(sweep: Sweep, trial_id: str, step: int) -> Checkpoint | None:
    """The trial's last checkpoint that is not past that step."""
    saved = sweep.trials[trial_id].checkpoints
    return next((each for each in reversed(saved) if each.result.timesteps <= step), None)


def start_again(trial: Trial, fork: Checkpoint | None) -> Start:
    """Restarts the trial from its start, which reproduces an uninterrupted run's scores."""
    last_number = max(map(checkpoint_number, trial.saved), default=-1)
    return Start(trial.id, trial.config, trial.role.values, fork, last_number, role=trial.role)


def replay_stopper(past: Sweep, stopper: StopWhen) -> None:
    for trial in past.trials.values():
        if not trial.has_ended and (checkpoint := trial.restart_point()[0]):
            for result in trial.results:
                if result.offset <= checkpoint.result.offset:
                    stopper.reason(trial.id, result.metrics | {"timesteps_total": result.timesteps})


def replay_gains(past: Sweep, scheduler: Pb2) -> None:
    """PB2's observations. PBT needs only the checkpoints."""
    sign = 1 if past.mode == "max" else -1
    for trial in past.trials.values():
        turns = {checkpoint.result for checkpoint in trial.saved.values()}
        turns |= {exploit.replaced for exploit in trial.exploits if exploit.replaced}
        before = None
        for result in trial.results:
            before = result.exploit.source if result.exploit else before
            if result in turns:
                if before:
                    points = [(r.timesteps, sign * r.value(past.metric)) for r in (before, result)]
                    scheduler.observe(trial.id, result.config, *points)
                before = result
