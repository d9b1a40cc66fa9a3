"""Ranks a sweep's trials, and writes summary.json."""

import math
from itertools import pairwise
from typing import Any

from tune_rl.config.dicts import flatten, to_json
from tune_rl.records.files import SUMMARY_FILE, SWEEP_FILE, read_saved, write_json
from tune_rl.records.history import Checkpoint, Sweep, Trial
from tune_rl.records.values import redact

FORMAT_VERSION = 1


def ranking(sweep: Sweep) -> list[Trial]:
    """Best first: finished trials, then those cut short, then those that failed or have no value.

    A recommended trial comes before them all.
    Within each group the last value of the sweep's metric decides, then that of `score_auc`.
    """

    def place(trial: Trial) -> tuple[int, float, float]:
        value = trial.last(sweep.metric)
        if trial.status == "failed" or not math.isfinite(value):
            group = 2
        else:
            group = 0 if trial.status == "finished" else 1
        return group, -merit(value, sweep.mode), -merit(trial.last("score_auc"), "max")

    recommended = (sweep.recommendation or {}).get("trial")
    return sorted(sweep.trials.values(), key=lambda trial: (trial.id != recommended, place(trial)))


def best_configs(sweep: Sweep) -> list[Trial]:
    """The finished trials, best first, and only one of a config's runs on several seeds."""
    by_config: dict[str, Trial] = {}
    for trial in ranking(sweep):
        if trial.status == "finished" and math.isfinite(trial.last(sweep.metric)):
            by_config.setdefault(trial.id.partition("-")[0], trial)
    return list(by_config.values())


def best_trial(sweep: Sweep) -> Trial | None:
    """The recommended trial; or else the best finished one with a value, if there is one."""
    if sweep.recommendation:
        return sweep.trials[sweep.recommendation["trial"]]
    return next(iter(best_configs(sweep)), None)


def recommendation(sweep: Sweep) -> dict[str, Any] | None:
    """The search's own; or else, unconfirmed, the best trial that has a value, finished or not."""
    if sweep.recommendation:
        return sweep.recommendation
    trial = next(iter(ranking(sweep)), None)
    if not trial or trial.status == "failed" or not math.isfinite(trial.last(sweep.metric)):
        return None
    config = config_with_history(trial)
    unfinished = "" if trial.status == "finished" else "No trial has finished. "
    standing = "is ahead on one seed, and a search favours lucky runs"
    if len(sweep.trials) == 1:
        standing = "has trained on one seed"
    return {
        "trial": trial.id,
        "algorithm": config.get("algorithm") or _algorithm(sweep),
        "config": {key: value for key, value in config.items() if key != "algorithm"},
        "score": trial.last(sweep.metric),
        "interval": None,
        "seeds": [],
        "default_score": None,
        "verdict": "unconfirmed",
        "text": f"{unfinished}{trial.id} {standing}.",
    }


def _algorithm(sweep: Sweep) -> str | None:
    has_file = (sweep.folder / SWEEP_FILE).exists()
    return read_saved(sweep.folder)["settings"]["algorithm"] if has_file else None


def checkpoint_metric(metric: str) -> str:
    """score_auc judges the run so far. The weights in a checkpoint are judged by their score."""
    return "score" if metric == "score_auc" else metric


def best_checkpoint(sweep: Sweep, trial: Trial) -> Checkpoint | None:
    """The trial's highest-scoring checkpoint that is still there; of equals, the latest."""
    if trial.config.get("evaluation_schedule"):  # its earlier scores rest on few episodes
        return next(reversed(trial.checkpoints), None)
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
        "recommendation": redact(recommendation(sweep)),
        "steps_spent": sweep.steps_spent,
        "trials": [_entry(sweep, trial) for trial in ranking(sweep)],
    }


def write_summary(sweep: Sweep) -> dict[str, Any]:
    """Replaces the folder's summary.json in one step."""
    summary: dict[str, Any] = to_json(summarize(sweep), allow_nan=False)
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
