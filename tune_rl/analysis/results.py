"""A sweep's folder as DataFrames, and its winner."""

import html
import json
import math
import os
import shlex
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from tune_rl.analysis.ranges import edge_warnings, is_number, tried_range
from tune_rl.checkpoint.folders import is_checkpoint
from tune_rl.checkpoint.loading import load_policy
from tune_rl.config.ranges import Range
from tune_rl.errors import CheckpointError, ConfigError, did_you_mean
from tune_rl.policies.policy import Policy
from tune_rl.records.checkpoints import shipped_checkpoint
from tune_rl.records.comparison import comparison
from tune_rl.records.diagnostics import SUCCESS_RATES
from tune_rl.records.effects import effects_table
from tune_rl.records.files import SUMMARY_FILE, SWEEP_FILE, saved_ranges
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import read_journal
from tune_rl.records.standings import best_trial, merit, plain_mode, ranking
from tune_rl.records.summary import config_with_history, explanation_text, recommendation
from tune_rl.records.tune_results import read_tune_results
from tune_rl.records.values import arms_in, number, redact, value_in

_SHOWN_TRIALS = 10


def load_sweep(
    folder: str | os.PathLike[str], metric: str | None = None, mode: str | None = None
) -> "SweepResults":
    """Reads a finished or running sweep, without Ray and without unpickling.

    Args:
        folder: That of `tune-rl run` or `tune.run`. It may have been moved.
        metric: What ranks the trials. Default: the sweep's own.
        mode: `max` or `min`. Another metric needs it, unless it is a return, a success rate or the
            time.

    Returns:
        A `SweepResults`.

    Raises:
        ConfigError: The folder holds no sweep, or its trials do not report `metric`.
    """
    path = Path(folder).expanduser().resolve()
    record = read_journal(path) if (path / JOURNAL_FILE).is_file() else read_tune_results(path)
    if mode not in (None, "max", "min"):
        raise ConfigError(f"mode: must be 'max' or 'min', not {mode!r}.")
    reported = {key for t in record.trials.values() for r in t.results[-1:] for key in r.metrics}
    if metric is not None and reported and metric not in reported:
        raise ConfigError(f"metric: trials report no {metric!r}.{did_you_mean(metric, reported)}")
    is_as_swept = metric in (None, record.metric) and mode in (None, record.mode)
    advice = recommendation(record) if is_as_swept else None
    if not is_as_swept:  # the recommendation answers another question
        record.recommendation, record.ranking, record.explanation = None, [], None
    if metric not in (None, record.metric):
        record.metric, record.mode = str(metric), mode or plain_mode(str(metric))
    record.mode = mode or record.mode
    return SweepResults(record, advice)


class SweepResults:
    """What `load_sweep` returns. Jupyter shows it as a leaderboard.

    Attributes:
        trials: A DataFrame with a row for each trial, best first.
        history: A DataFrame with a row for each result, under Tune's `a/b` keys. Steps that a
            restart repeated appear once. `env_steps` counts the trial's own steps, which differ
            from `timesteps_total` after a PBT exploit. `donor` marks an exploit.
        best_trial: The winner's id. Where there is a recommendation, that is the winner.
        best_config: Its config, ready for a trainer.
        best_checkpoint: The path of its checkpoint.
        best_arms: Its last `info.exploration_arms`.
        recommendation: As in `summary.json`. None if there is none, or if `metric` or `mode`
            differs from the sweep's.
        effects: What `explain` has found, as a DataFrame.
        explanation: The same in words.
        warnings: The ranges to widen.
        confirmation: The table of `confirm`, or None.
    """

    def __init__(self, record: Sweep, recommendation: dict[str, Any] | None) -> None:
        self.record = record
        self.folder, self.name = record.folder, record.name
        self.metric, self.mode = record.metric, record.mode
        self.ranked = ranking(record)
        self.recommendation, self.best = recommendation, best_trial(record)
        if recommendation and record.chooses_length:  # whose leader need not have finished
            self.best = record.trials[recommendation["trial"]]
        self.explanation = explanation_text(record)

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """What was searched: as the sweep file or the journal says, or else as the trials show."""
        if (self.folder / SWEEP_FILE).is_file():
            ranges = saved_ranges(self.folder)
        else:
            known = [trial for trial in self.ranked if trial.config]
            ranges = {
                key: self.record.ranges.get(key)
                or tried_range([value_of(t, key) for t in known if key in t.searched])
                for key in sorted({key for trial in known for key in trial.searched})
            }
        algorithms = sorted({str(value_of(trial, "algorithm")) for trial in self.ranked})
        several = {"algorithm": Range("choice", tuple(algorithms))} if len(algorithms) > 1 else {}
        return several | ranges

    @cached_property
    def places(self) -> dict[Trial, int]:
        """The leaderboard place of each distinct config of the winner's algorithm.

        Places, because a pruned trial's last value is from an earlier step than a finished one's.
        A config counts by its first trial, since only those that did well are run again.
        """
        algorithm = self.best and value_of(self.best, "algorithm")
        first: dict[str, Trial] = {}
        for trial in self.record.trials.values():
            # A move differs from the leader in one key, so moves would weigh the fit towards it.
            is_sample = trial.searched and trial.role.stage == "search" and not trial.role.move
            if is_sample and algorithm in (None, value_of(trial, "algorithm")):
                first.setdefault(repr([value_of(trial, key) for key in self.ranges]), trial)
        counted = {t for t in first.values() if t.status in ("finished", "pruned")}
        ended = [t for t in self.ranked if t in counted and math.isfinite(t.last(self.metric))]
        ended.sort(key=lambda t: (t.status != "finished", -merit(t.last(self.metric), self.mode)))
        outcomes = [(trial.status, trial.last(self.metric)) for trial in ended]
        shared_by_ties = [outcomes.index(outcome) for outcome in outcomes]
        return dict(zip(ended, shared_by_ties, strict=True))

    @cached_property
    def success_key(self) -> str | None:
        """The success rate in evaluation, or else in training, if the environment gives one."""
        given = (k for k in SUCCESS_RATES for t in self.ranked if math.isfinite(t.last(k)))
        return next(given, None)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, best first, with the latest values of the searched keys."""
        metrics = list(dict.fromkeys([self.metric, "score", self.success_key or "score"]))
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
                **{f"config/{key}": redact(value_in(config, key), key) for key in self.ranges},
            }
            for trial in self.record.trials.values()
            for result in trial.results
            for config in [trial.in_force(result.config)]
        ]
        return pd.DataFrame(rows, columns=None if rows else ["trial", "env_steps", "donor"])

    @cached_property
    def effects(self) -> pd.DataFrame:
        """A row for each change that `tune-rl explain` has tried."""
        found = self.record.explanation
        columns, rows = effects_table(found) if found else ([], [])
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def confirmation(self) -> dict[str, Any] | None:
        """The configs that `tune-rl confirm` has compared, if it has run."""
        return comparison(self.record)

    @property
    def confirm_command(self) -> str | None:
        """None where it would not work or has nothing to compare, as for a `tune.run`."""
        if not (self.best and (self.folder / SWEEP_FILE).is_file() and self.ranges):
            return None
        return shlex.join(["tune-rl", "confirm", str(self.folder)])

    @property
    def best_trial(self) -> str | None:
        """The id of the recommended trial, or else the finished one with the best last value."""
        return self.best.id if self.best else None

    @property
    def best_config(self) -> dict[str, Any]:
        """Ready for a trainer. After PBT, its `config_schedule` replays the winner's history."""
        winner = self._winner()
        if self.recommendation:
            return dict(self.recommendation["config"])
        return config_with_history(winner)

    @property
    def best_checkpoint(self) -> Path:
        copy, summary = self.folder / "best", self.folder / SUMMARY_FILE
        saved = shipped_checkpoint(self.record, self._winner())
        if saved and saved.path:
            return saved.path
        if is_checkpoint(copy) and summary.is_file():
            copied = json.loads(summary.read_bytes())["best"]
            if self.record.recommendation or (copied and copied["id"] == self.best_trial):
                return copy
        raise CheckpointError(f"Trial {self.best_trial} has no checkpoint in {self.folder}.")

    @property
    def best_arms(self) -> list[dict[str, float]]:
        """The winner's last `info.exploration_arms`. Empty without `AdaptiveEpsilonGreedy`."""
        return arms_in(self._winner().results[-1].metrics)

    def best_policy(self, policy_id: str | None = None) -> Policy:
        """Loads the winner's policy.

        Args:
            policy_id: Which of several policies.

        Returns:
            What `load_policy` gives for `best_checkpoint`.
        """
        return load_policy(self.best_checkpoint, policy_id)

    @property
    def warnings(self) -> list[str]:
        """A sentence for each best value at the edge of its range, if trials improve towards it."""
        # Under PBT, a trial's score comes from its donors' values as much as from its own.
        if not self.best or self.record.mutates:
            return []
        values = {key: value_of(self.best, key) for key in self.ranges}
        if value_of(self.best, "lr_schedule.shape") == "constant":
            values.pop("lr_schedule.final_scale", None)  # which it never used
        if value_of(self.best, "exploration_config.distribution") == "constant":
            values.pop("exploration_config.alpha", None)
        tried = {}
        for key in values:
            pairs = [(value_of(trial, key), place) for trial, place in self.places.items()]
            tried[key] = [(value, place) for value, place in pairs if is_number(value)]
        return list(edge_warnings(values, self.ranges, tried))

    def to_csv(self, path: str | os.PathLike[str], history: bool = False) -> None:
        """Writes a table. Text that a spreadsheet would take for a formula gets a leading `'`.

        Args:
            path: The file.
            history: Whether to write `history` in place of `trials`.
        """
        table = self.history if history else self.trials.reset_index()
        try:
            csv_safe(table).to_csv(path, index=False)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error}.") from None

    def _winner(self) -> Trial:
        if self.best:
            return self.best
        raise ConfigError(f"No trial in {self.folder} has finished with a value of {self.metric}.")

    def statuses(self) -> str:
        counts = Counter(trial.status for trial in self.ranked)
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "no trials yet"

    def verdict(self) -> str:
        """What the sweep found, by the best evidence that it has."""
        if not self.best:
            return ""
        if self.recommendation:
            return str(self.recommendation["text"])
        lead = f"Best: {self.best.name}. Its {self.metric}, {number(self.best.last(self.metric))},"
        return f"{lead} is flattered by being the best of noisy runs."

    def leaderboard_html(self, limit: int | None = None) -> str:
        table = self.trials.iloc[:limit].drop(columns=["stop_reason", "error"]).map(number)
        # A column with a gap holds its whole numbers as floats.
        searched = table.columns.str.startswith("config/")
        table.loc[:, searched] = table.loc[:, searched].replace(r"^([\d,]+)\.0$", r"\1", regex=True)
        table.columns = [column.removeprefix("config/") for column in table.columns]
        table = table.rename(columns={"timesteps_total": "steps"})
        if (table["name"] == table.index).all():
            table = table.drop(columns="name")
        with pd.option_context("display.max_colwidth", None):
            return str(table.reset_index().to_html(index=False, border=0, escape=True))

    def __repr__(self) -> str:
        return f"{self.name}: {self.statuses()}. {self.verdict()}".rstrip()

    def _repr_html_(self) -> str:
        said = [repr(self), self.explanation, *self.warnings]
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in filter(None, said))
        return lines + self.leaderboard_html(_SHOWN_TRIALS)


def value_of(trial: Trial, key: str) -> Any:
    """The trial's latest value at a dotted key, defaults included."""
    return redact(value_in(trial.in_force(), key), key)


def csv_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would take for a formula gets a leading `'`."""
    return table.map(_as_text).rename(columns=_as_text)


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
