"""Gives a sweep's recommendation, its rivals and the default config more seeds."""

from collections.abc import Sequence
from typing import Any

from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.comparison import comparison
from tune_rl.records.history import Sweep
from tune_rl.records.roles import DEFAULT
from tune_rl.records.standings import plain_mode
from tune_rl.sweep.adopting import adopt
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.running import Folder, run_request, top_trials
from tune_rl.sweep.searching import confirmed_length

MIN_SEEDS = 2
MAX_SEEDS = 1000


def confirm_sweep(
    folder: Folder,
    *,
    top: int = 3,
    seeds: int = 10,
    metric: str | None = None,
    mode: str | None = None,
    imports: Sequence[Folder] = (),
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains the best configs and the default on new seeds, and updates the recommendation.

    Args:
        folder: The sweep's, or that of a `tune.run` of these trainers.
        top: How many configs. One with the gains that `explain` has found takes part too.
        seeds: The total for each config, so a second call trains only the runs that are missing.
        metric: What the table shows. The recommendation always goes by the sweep's own.
        mode: Whether `max` or `min` is best for `metric`, where that is not plain.
        imports: The new places of the sweep's Python files, if they have moved.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.

    Returns:
        The `recommendation`, and the table as `configs`. Each of those has `id`, `score`,
        `interval`, `confidence`, `seeds`, `values` and `errors`.

    Raises:
        ConfigError: No trial has finished, or the trials do not report `metric`.
    """
    if not MIN_SEEDS <= seeds <= MAX_SEEDS:
        raise ConfigError(f"seeds: must be from {MIN_SEEDS} to {MAX_SEEDS}, not {seeds}.")
    if mode not in (None, "max", "min"):
        raise ConfigError(f"mode: must be 'max' or 'min', not {mode!r}.")
    with SweepFolder.open(folder, adopt(folder, imports)) as opened:
        past = opened.read(keep_metrics=metric is not None)
        leaders = top_trials(past, top)
        reported = leaders[0].results[-1].metrics
        if metric is not None and metric not in reported:
            hint = did_you_mean(metric, reported)
            raise ConfigError(f"metric: trials report no {metric!r}.{hint}")
        mode = mode or _direction(metric, past)
        names = [trial.role.config_name for trial in leaders]
        configs = [name for name in dict.fromkeys(names) if name != DEFAULT]
        opened.request = {"stage": "confirm", "configs": configs, "seeds": seeds}
        run_request(opened, address, progress)
        summary, done = opened.write_outcome(), opened.read(keep_metrics=metric is not None)
        if not (found := comparison(done, metric, mode)):
            raise ConfigError("No run ended with a value. Their errors are in journal.jsonl.")
        steps = confirmed_length(done, opened.plan)
        return found | {"timesteps": steps, "recommendation": summary["recommendation"]}


def _direction(metric: str | None, sweep: Sweep) -> str:
    """The mode to rank by: the sweep's, unless the metric is another."""
    if metric is None or metric.rpartition("/")[2] == sweep.metric.rpartition("/")[2]:
        return sweep.mode
    return plain_mode(metric)
