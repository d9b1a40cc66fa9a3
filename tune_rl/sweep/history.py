"""A trial's history of configs, as one config that a plain run replays."""

import os
from typing import Any

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.reader import read_journal
from tune_rl.records.standings import best_trial
from tune_rl.records.summary import config_with_history


def replay_config(folder: str | os.PathLike[str], trial_id: str | None = None) -> dict[str, Any]:
    """The config that trains as a PBT trial did, through all its donors.

    Args:
        folder: That of a sweep, or of a `tune.run` with a journal or tracker callback.
        trial_id: Default: the best trial.

    Returns:
        The first donor's config, with every later mutation in its `config_schedule`.

    Raises:
        ConfigError: There is no such trial, or none has finished.
    """
    sweep = read_journal(folder)
    if trial_id is not None and trial_id not in sweep.trials:
        raise ConfigError(f"There is no trial {trial_id!r}.{did_you_mean(trial_id, sweep.trials)}")
    trial = best_trial(sweep) if trial_id is None else sweep.trials[trial_id]
    if trial is None:
        raise ConfigError(f"No trial in {folder} has finished.")
    return config_with_history(trial)
