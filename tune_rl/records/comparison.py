"""The configs that `confirm` has compared, side by side. The verdict is the recommendation's."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from tune_rl import migrations
from tune_rl.errors import ConfigError
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.standings import by_config, has_value, merit
from tune_rl.stats import median_interval

# By config, and then by seed: the metric on each task, NaN where a run failed.
Values = Mapping[str, Mapping[int, list[float]]]


def comparison(
    sweep: Sweep, metric: str | None = None, mode: str | None = None
) -> dict[str, Any] | None:
    """Each config's last values of `metric` on the seeds of `confirm`; None if it has not run.

    The configs are in the order of their means. By default, it is the sweep's metric and mode.
    """
    metric, mode = metric or sweep.metric, mode or sweep.mode
    ended = [
        trial
        for trial in sweep.trials.values()
        if trial.role.stage == "confirm" and trial.status in ("finished", "failed")
    ]
    configs = by_config(ended)
    values: Values = {name: _by_seed(runs, metric) for name, runs in configs.items()}
    if not ended and (path := sweep.folder / migrations.CONFIRM_FILE).is_file():
        try:
            metric, mode, values = migrations.confirmation_file(json.loads(path.read_bytes()))
        except (ValueError, KeyError) as error:
            raise ConfigError(
                f"{path} is damaged ({error}). Delete it, and confirm again."
            ) from None
    finite = [
        value
        for by_seed in values.values()
        for tasks in by_seed.values()
        for value in tasks
        if math.isfinite(value)
    ]
    if not finite:
        return None
    worst = min(finite, key=lambda value: merit(value, mode))
    entries = [_entry(name, values[name], worst, configs.get(name, [])) for name in values]
    entries.sort(key=lambda entry: -merit(entry["score"], mode))
    return {"metric": metric, "mode": mode, "configs": entries}


def _by_seed(runs: list[Trial], metric: str) -> dict[int, list[float]]:
    values = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.role.repeat):
        values[run.config["seed"]].append(run.last(metric) if has_value(run, metric) else math.nan)
    return values


def _entry(
    name: str, by_seed: Mapping[int, list[float]], worst: float, runs: list[Trial]
) -> dict[str, Any]:
    """Leaving out a run that failed would flatter its config, so it counts as the worst."""
    scores = [fmean(v if math.isfinite(v) else worst for v in tasks) for tasks in by_seed.values()]
    interval = median_interval(scores)
    return {
        "id": name,
        "score": fmean(scores),
        "interval": interval and [interval.low, interval.high],
        "confidence": interval and interval.confidence,
        "seeds": list(by_seed),
        "values": scores,
        "errors": [run.cause for run in runs if run.cause],
    }
