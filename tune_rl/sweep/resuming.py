"""Rebuilds from the journal what a stopped sweep knew: where each trial was, and what it showed."""

import re
import warnings
from collections.abc import Collection
from dataclasses import replace

from tune_rl.config.dicts import look_up
from tune_rl.errors import ConfigWarning
from tune_rl.records.history import Checkpoint, Sweep, Trial
from tune_rl.records.roles import Parent
from tune_rl.search.adapters.population import Pb2
from tune_rl.search.adapters.stopping import StopWhen
from tune_rl.search.adapters.strategy_source import report_of
from tune_rl.search.adapters.trial_source import Start
from tune_rl.search.strategy.base import Strategy
from tune_rl.search.strategy.runs import Run
from tune_rl.sweep.file.plan import Plan


def has_ended(trial: Trial) -> bool:
    return trial.status in ("finished", "pruned", "failed")


def checkpoint_number(location: str) -> int:
    found = re.search(r"checkpoint_(\d+)$", location)
    return int(found[1]) if found else -1


def restart(trial: Trial, plan: Plan) -> Start:
    checkpoint, config = trial.restart_point()
    if checkpoint is None and trial.saved:
        message = f"Trial {trial.id}'s checkpoints are gone, so it starts again from step 0."
        warnings.warn(message, ConfigWarning, stacklevel=2)
    searched = {key: look_up(config, key) for key in trial.searched}
    last_number = max(map(checkpoint_number, trial.saved), default=-1)
    return Start(trial.id, plan.as_begun(config), searched, checkpoint, last_number)


def fork_of(sweep: Sweep, parent: Parent) -> Checkpoint | None:
    """The parent's last checkpoint that is not past the step at which the branch leaves it."""
    saved = sweep.trials[parent.run_id].checkpoints
    return next((each for each in reversed(saved) if each.result.timesteps <= parent.steps), None)


def start_again(sweep: Sweep, trial: Trial) -> Start:
    """From its start. Unlike a restore, that gives the scores of a run that nothing cut off."""
    role = trial.role
    fork = fork_of(sweep, role.parent) if role.parent else None
    last_number = max(map(checkpoint_number, trial.saved), default=-1)
    return Start(trial.id, trial.config, role.values, fork, last_number, role=role)


def replay_search(past: Sweep, strategy: Strategy, plan: Plan, extended: Collection[str]) -> None:
    """Tells the strategy all that it was told before."""
    settings, ledger = plan.settings, strategy.ledger
    ledger.look = past.looks + 1
    for trial in past.trials.values():
        role = replace(trial.role, algorithm=trial.role.algorithm or settings.algorithms[0])
        strategy.adopt(run := Run.from_role(trial.id, role, settings.timesteps))
        seconds = 0.0
        for result in trial.results:
            if trial.id not in extended or run.progress < 1:
                flat = result.metrics | {"timesteps_total": result.timesteps}
                report = report_of(flat, settings.metric, settings.mode, ledger.constraints)
                strategy.tell(run, report._replace(seconds=0.0))
                seconds = result.value("time_total_s")
        cost = trial.steps_spent  # with the steps that a restart went back on
        if trial.id in extended:  # what came after the search is outside its budget
            cost = cost * run.steps_done // trial.timesteps
        ledger.charge(run, cost - run.cost, seconds, run.progress)
        if trial.id in extended:
            strategy.end(run, "finished")
        elif has_ended(trial):
            strategy.end(run, trial.status)


def replay_stopper(past: Sweep, stopper: StopWhen) -> None:
    for trial in past.trials.values():
        if not has_ended(trial) and (checkpoint := trial.restart_point()[0]):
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
