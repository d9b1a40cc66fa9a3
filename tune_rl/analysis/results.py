"""A sweep's folder as DataFrames, and its winner."""

import html
import json
import os
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tune_rl.analysis.ranges import edge_warnings, tried_range
from tune_rl.checkpoint import is_checkpoint, load_policy
from tune_rl.config.dicts import MISSING, look_up
from tune_rl.config.ranges import Range
from tune_rl.errors import CheckpointError, ConfigError, did_you_mean
from tune_rl.policies.policy import Policy
from tune_rl.records.files import CONFIRM_FILE, SUMMARY_FILE, SWEEP_FILE, saved_ranges
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import read_journal
from tune_rl.records.summary import best_checkpoint, best_trial, config_with_history, ranking
from tune_rl.records.tune_results import read_tune_results
from tune_rl.records.values import number, redact

_SHOWN_TRIALS = 10


def load_sweep(
    folder: str | os.PathLike[str], metric: str | None = None, mode: str | None = None
) -> "SweepResults":
    """The sweep of `tune-rl` or `tune.run` in `folder`, as it stands. Nothing is unpickled.

    `metric` and `mode` rank its trials; by default, as the sweep itself did.
    """
    path = Path(folder).expanduser().resolve()
    record = read_journal(path) if (path / JOURNAL_FILE).is_file() else read_tune_results(path)
    if mode not in (None, "max", "min"):
        raise ConfigError(f"mode: must be 'max' or 'min', not {mode!r}.")
    reported = {key for t in record.trials.values() for r in t.results[-1:] for key in r.metrics}
    if metric is not None and reported and metric not in reported:
        raise ConfigError(f"metric: trials report no {metric!r}.{did_you_mean(metric, reported)}")
    if metric not in (None, record.metric):
        record.metric, record.mode = str(metric), "max"
    record.mode = mode or record.mode
    return SweepResults(record)


class SweepResults:
    """What `load_sweep` returns."""

    def __init__(self, record: Sweep) -> None:
        self.record = record
        self.folder, self.name = record.folder, record.name
        self.metric, self.mode = record.metric, record.mode
        self.ranked = ranking(record)

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """What was searched: as the sweep file says, or else as far as the trials show."""
        if (self.folder / SWEEP_FILE).is_file():
            return saved_ranges(self.folder)
        keys = dict.fromkeys(key for trial in self.ranked for key in trial.searched)
        known = [trial for trial in self.ranked if trial.config]
        return {key: tried_range([value_of(trial, key) for trial in known]) for key in sorted(keys)}

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, best first, with the latest values of the searched keys."""
        metrics = list(dict.fromkeys([self.metric, "score"]))
        facts = ["trial", "name", "status", "timesteps_total", *metrics]
        rows = [
            [
                *(trial.id, trial.name, trial.status, trial.timesteps),
                *map(trial.last, metrics),
                *(value_of(trial, key) for key in self.ranges),
                *(trial.stop_reason, trial.cause),
            ]
            for trial in self.ranked
        ]
        searched = [f"config/{key}" for key in self.ranges]
        table = pd.DataFrame(rows, columns=[*facts, *searched, "stop_reason", "error"])
        return table.loc[:, ~table.columns.duplicated()].set_index("trial")

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each result of each trial. Steps that a restart repeated appear once."""
        rows = [
            {
                "trial": trial.id,
                "env_steps": result.env_steps,
                "donor": result.exploit.donor if result.exploit else None,
                **result.metrics,
                **{f"config/{key}": _shown(result.config, key) for key in self.ranges},
            }
            for trial in self.record.trials.values()
            for result in trial.results
        ]
        return pd.DataFrame(rows, columns=None if rows else ["trial", "env_steps", "donor"])

    @cached_property
    def confirmation(self) -> dict[str, Any] | None:
        """What `tune-rl confirm` found, if it has run."""
        path = self.folder / CONFIRM_FILE
        return json.loads(path.read_bytes()) if path.is_file() else None

    @property
    def best_trial(self) -> str | None:
        """The id of the finished trial with the best last value of the metric."""
        best = best_trial(self.record)
        return best.id if best else None

    @property
    def best_config(self) -> dict[str, Any]:
        """Ready for a trainer. After PBT, its `config_schedule` replays the winner's history."""
        return config_with_history(self._winner())

    @property
    def best_checkpoint(self) -> Path:
        saved = best_checkpoint(self.record, self._winner())
        if saved and saved.path:
            return saved.path
        summary = self.folder / SUMMARY_FILE
        if is_checkpoint(self.folder / "best") and summary.is_file():
            copied = json.loads(summary.read_bytes())["best"]
            if copied and copied["id"] == self.best_trial:
                return self.folder / "best"
        raise CheckpointError(f"Trial {self.best_trial} has no checkpoint in {self.folder}.")

    def best_policy(self, policy_id: str | None = None) -> Policy:
        return load_policy(self.best_checkpoint, policy_id)

    @property
    def warnings(self) -> list[str]:
        """A sentence for each value of the best trial that lies at the edge of its range."""
        best = best_trial(self.record)
        values = {key: value_of(best, key) for key in self.ranges} if best else {}
        if best and value_of(best, "lr_schedule.shape") == "constant":
            values.pop("lr_schedule.final_scale", None)  # which it never used
        if best and value_of(best, "exploration_config.distribution") == "constant":
            values.pop("exploration_config.alpha", None)
        return list(edge_warnings(values, self.ranges)) if len(self.ranked) > 1 else []

    def to_csv(self, path: str | os.PathLike[str], history: bool = False) -> None:
        """Writes `trials`, or `history`, such that a spreadsheet takes no text for a formula."""
        table = self.history if history else self.trials.reset_index()
        try:
            table.map(_as_text).rename(columns=_as_text).to_csv(path, index=False)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error}.") from None

    def _winner(self) -> Trial:
        if best := best_trial(self.record):
            return best
        raise ConfigError(f"No trial in {self.folder} has finished with a value of {self.metric}.")

    def headline(self) -> str:
        counts = Counter(trial.status for trial in self.ranked)
        statuses = ", ".join(f"{count} {status}" for status, count in counts.items())
        text = f"{self.name}: {statuses or 'no trials yet'}."
        if best := best_trial(self.record):
            text += f" Best: {best.name}, with {self.metric} {number(best.last(self.metric))}."
        return text

    def leaderboard_html(self, limit: int | None = None) -> str:
        table = self.trials.iloc[:limit].drop(columns=["stop_reason", "error"]).map(number)
        table.columns = [column.removeprefix("config/") for column in table.columns]
        table = table.rename(columns={"timesteps_total": "steps"})
        if (table["name"] == table.index).all():
            table = table.drop(columns="name")
        with pd.option_context("display.max_colwidth", None):
            return str(table.reset_index().to_html(index=False, border=0, escape=True))

    def __repr__(self) -> str:
        return self.headline()

    def _repr_html_(self) -> str:
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in [self.headline(), *self.warnings])
        return lines + self.leaderboard_html(_SHOWN_TRIALS)


def value_of(trial: Trial, key: str) -> Any:
    return _shown(trial.config, key)


def _shown(config: Mapping[str, Any], key: str) -> Any:
    value = config.get(key, look_up(config, key))
    return None if value is MISSING else redact(value)


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
