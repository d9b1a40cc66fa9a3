"""Ranks a sweep's trials, and writes summary.json."""

import math
from itertools import pairwise
from typing import Any

from tune_rl.config.dicts import flatten
from tune_rl.records.files import SUMMARY_FILE, write_json
from tune_rl.records.history import Checkpoint, Sweep, Trial
from tune_rl.records.values import redact

FORMAT_VERSION = 1


def ranking(sweep: Sweep) -> list[Trial]:
    """Best first: finished trials, then those cut short, then those that failed or have no value.

    Within each group the last value of the sweep's metric decides, then that of `score_auc`.
    """

    def place(trial: Trial) -> tuple[int, float, float]:
        value = trial.last(sweep.metric)
        if trial.status == "failed" or not math.isfinite(value):
            group = 2
        else:
            group = 0 if trial.status == "finished" else 1
        return group, -merit(value, sweep.mode), -merit(trial.last("score_auc"), "max")

    return sorted(sweep.trials.values(), key=place)


def best_trial(sweep: Sweep) -> Trial | None:
    """The finished trial with the best finite last value of the metric, if there is one."""
    for trial in ranking(sweep)[:1]:
        if trial.status == "finished" and math.isfinite(trial.last(sweep.metric)):
            return trial
    return None


def checkpoint_metric(metric: str) -> str:
    """score_auc judges the run so far. The weights in a checkpoint are judged by their score."""
    return "score" if metric == "score_auc" else metric


def best_checkpoint(sweep: Sweep, trial: Trial) -> Checkpoint | None:
    """The trial's highest-scoring checkpoint that is still there; of equals, the latest."""
    metric = checkpoint_metric(sweep.metric)
    return max(
        reversed(trial.checkpoints),
        key=lambda checkpoint: merit(checkpoint.result.value(metric), sweep.mode),
        default=None,
    )


def config_with_history(trial: Trial) -> dict[str, Any]:
    """The trial's first config, with each later change along its donors in `config_schedule`."""
    history = trial.config_history()
    schedule = []
    for (_, earlier), (step, later) in pairwise(history):
        before = flatten(earlier)
        changed = {k: v for k, v in flatten(later).items() if k not in before or v != before[k]}
        schedule.append([step, changed])
    return history[0][1] | ({"config_schedule": schedule} if schedule else {})


def summarize(sweep: Sweep) -> dict[str, Any]:
    """The content of summary.json. Trials are in the order of `ranking`."""
    best = best_trial(sweep)
    return {
        "format": FORMAT_VERSION,
        "name": sweep.name,
        "metric": sweep.metric,
        "mode": sweep.mode,
        "best": _entry(sweep, best) if best else None,
        "trials": [_entry(sweep, trial) for trial in ranking(sweep)],
    }


def write_summary(sweep: Sweep) -> dict[str, Any]:
    """Replaces the folder's summary.json in one step."""
    summary: dict[str, Any] = _without_nan(summarize(sweep))
    write_json(sweep.folder / SUMMARY_FILE, summary)
    return summary


def _entry(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    checkpoint = best_checkpoint(sweep, trial)
    return {
        "id": trial.id,
        "status": trial.status,
        "stop_reason": trial.stop_reason,
        "error": trial.cause,
        # A Trainable that reports no score is scored by the sweep's metric.
        "score": trial.last("score" if _has_score(trial) else sweep.metric),
        "metric_value": trial.last(sweep.metric),
        "timesteps_total": trial.timesteps,
        "config": redact(trial.config),
        "checkpoint": checkpoint.location if checkpoint else None,
    }


def _has_score(trial: Trial) -> bool:
    return any("score" in result.metrics for result in trial.results)


def merit(value: float, mode: str) -> float:
    """Higher is better, and a value that is not finite is worst."""
    if not math.isfinite(value):
        return -math.inf
    return value if mode == "max" else -value


def _without_nan(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
