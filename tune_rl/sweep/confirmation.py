"""Retrains a sweep's winners, and the default config, on seeds that the search never used."""

import contextlib
import dataclasses
import math
import os
import shlex
import shutil
import warnings
from pathlib import Path
from typing import Any

from tune_rl.analysis.statistics import (
    are_tied,
    confidence_interval,
    interquartile_mean,
    probability_of_improvement,
)
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.files import CONFIRM_FILE, write_json
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.summary import config_with_history
from tune_rl.records.values import redact
from tune_rl.search.auto import CHECK_SEEDS, DEFAULT
from tune_rl.search.stopping import stop_when
from tune_rl.search.trial_source import Start, TrialSource
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.shipping import import_users_code
from tune_rl.sweep.folder import TRIALS, SweepFolder
from tune_rl.sweep.resuming import has_ended, restart
from tune_rl.sweep.running import top_trials
from tune_rl.sweep.session import session
from tune_rl.tracking.settings import remembered
from tune_rl.tracking.syncing import sync
from tune_rl.tracking.tracker import TrackerError, TrackerWarning

FORMAT_VERSION = 1
MIN_SEEDS = 2
MAX_SEEDS = 1000


def confirm_sweep(
    folder: str | os.PathLike[str],
    *,
    top: int = 3,
    seeds: int = 10,
    metric: str | None = None,
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains the `top` configs and the default on `seeds` new seeds, and returns confirm.json.

    Every run takes the sweep's `timesteps`, and counts with its last value of `metric` (default:
    the sweep's). Runs are kept, so a second call trains only those that are missing. The sweep's
    trackers get the outcome.
    """
    if not MIN_SEEDS <= seeds <= MAX_SEEDS:
        raise ConfigError(f"seeds: must be from {MIN_SEEDS} to {MAX_SEEDS}, not {seeds}.")
    with SweepFolder.open(folder) as opened:
        settings, search = opened.settings, opened.read(keep_metrics=metric is not None)
        if len(settings.tasks) > 1:
            raise ConfigError("confirm: takes one task. For more seeds: tune-rl resume --budget N")
        winners = {trial.id: trial for trial in top_trials(search, top)}
        import_users_code(settings)
        reported = next(iter(winners.values())).results[-1].metrics
        if metric is not None and metric not in reported:
            raise ConfigError(
                f"metric: trials report no {metric!r}.{did_you_mean(metric, reported)}"
            )
        configs = {name: config_with_history(trial) for name, trial in winners.items()}
        configs = {name: config for name, config in configs.items() if not name.startswith(DEFAULT)}
        configs[DEFAULT] = _default_config(opened.plan)
        first = _first_unused_seed(opened.plan)
        new_seeds = range(first, first + seeds)
        one_run = {} if opened.plan.is_function else {"num_seeds": 1}
        runs = {
            _run_id(name, seed): config | {"seed": seed, **one_run}
            for seed in new_seeds
            for name, config in configs.items()
        }
        part = opened.part("confirm", opened.plan.updated(time_budget_s=None))
        _train(part, runs, address, progress)

        done, metric = part.read(keep_metrics=True), metric or settings.metric
        mode = settings.mode if metric == settings.metric else "max"
        values = {name: _values(done, name, new_seeds, metric) for name in configs}
        entries = _compare(values, 1 if mode == "max" else -1)
        for entry in entries:
            trial = winners.get(entry["id"])
            entry["search_value"] = trial.last(metric) if trial else None
            entry["errors"] = _errors(done, entry["id"], new_seeds)
            entry["config"] = redact(configs[entry["id"]])
        report = {
            "format": FORMAT_VERSION,
            "metric": metric,
            "mode": mode,
            "timesteps": settings.timesteps,
            "seeds": list(new_seeds),
            "configs": entries,
        }
        write_json(opened.path / CONFIRM_FILE, report)
        _tell_trackers(opened.path)
        return report


def _tell_trackers(folder: Path) -> None:
    """Those that the sweep ran with. The runs are done, so a failure is only a warning."""
    try:
        if remembered(folder):
            sync(folder)
    except (ConfigError, TrackerError) as error:
        advice = f"To complete the record afterwards: tune-rl sync {shlex.quote(str(folder))}"
        with contextlib.suppress(TrackerWarning):
            warnings.warn(f"{error} {advice}", TrackerWarning, stacklevel=3)


def _run_id(name: str, seed: int) -> str:
    return f"{name}-seed{seed}"


def _default_config(plan: Plan) -> dict[str, Any]:
    """The sweep's fixed config, with the algorithm's defaults for all that was searched.

    A partly searched schedule or exploration section goes as a whole: what is left of it, such as
    a schedule's length alone, would be no one's default.
    """
    config = plan.config(plan.run_of({}))
    if plan.is_function:  # it has no defaults but those that its plan gives it
        return config
    searched = {key.partition(".")[0] for key in plan.settings.ranges if not plan.searches}
    dropped = {key for key in searched if key.endswith("schedule") or key == "exploration_config"}
    default = {key: value for key, value in config.items() if key not in dropped}
    try:
        plan.parse(default)
    except ConfigError as error:
        raise ConfigError(f"The defaults do not fit this sweep's config: {error}") from None
    return default


def _first_unused_seed(plan: Plan) -> int:
    """A round number above every seed that a trial has used or, after a resume, could use."""
    last = dataclasses.replace(plan.run_of({}), seed=CHECK_SEEDS.stop)
    settings, config = plan.settings, {"num_seeds": 1} | plan.config(last)
    highest = sum(
        max(settings.ranges[key].extremes) if key in settings.ranges else config[key] or 0
        for key in ("seed", "num_seeds")
    )
    return int(highest // 1000 + 1) * 1000


def _train(
    part: SweepFolder, runs: dict[str, dict[str, Any]], address: str | None, progress: bool
) -> None:
    past = part.read()
    starts = [
        restart(past.trials[run_id]) if run_id in past.trials else Start(run_id, config)
        for run_id, config in runs.items()
        if run_id not in past.trials or not has_ended(past.trials[run_id])
    ]
    if not starts:
        return
    part.plan.check_runnable()
    part.check_storage()
    with session(part, address, progress) as running:
        stopper = stop_when(timesteps=part.settings.timesteps)
        running.run(TrialSource(starts), len(starts), past=past, stopper=stopper)
    shutil.rmtree(part.path / TRIALS, ignore_errors=True)  # only a resume needed the checkpoints


def _values(done: Sweep, name: str, seeds: range, metric: str) -> list[float]:
    runs = [done.trials[_run_id(name, seed)] for seed in seeds]
    return [run.last(metric) if run.status == "finished" else math.nan for run in runs]


def _errors(done: Sweep, name: str, seeds: range) -> list[str]:
    runs: list[Trial] = [done.trials[_run_id(name, seed)] for seed in seeds]
    return [run.cause for run in runs if run.cause]


def _compare(values: dict[str, list[float]], sign: int) -> list[dict[str, Any]]:
    """One entry a config, best first. `sign` is -1 if lower is better."""
    finite = [sign * v for runs in values.values() for v in runs if math.isfinite(v)]
    if not finite:
        raise ConfigError("No run ended with a value. Their errors are in confirm/journal.jsonl.")
    # Leaving out a run that diverged would flatter its config, so it counts as the worst of all.
    merits = {
        name: [sign * value if math.isfinite(value) else min(finite) for value in runs]
        for name, runs in values.items()
    }
    failures = {name: sum(not math.isfinite(v) for v in runs) for name, runs in values.items()}
    order = sorted(merits, key=lambda name: (-interquartile_mean(merits[name]), failures[name]))

    def is_tied(name: str) -> bool:
        # Beyond the quarter that the IQM leaves out, its value is made of stand-ins.
        fragile = failures[name] > max(failures[order[0]], len(values[name]) // 4)
        others = [merits[other] for other in order[1:] if other != name]
        return name == order[0] or (
            not fragile and are_tied(merits[name], merits[order[0]], others)
        )

    return [
        {
            "id": name,
            "iqm": sign * interquartile_mean(merits[name]),
            "interval": sorted(sign * end for end in confidence_interval(merits[name])),
            "probability_of_beating_default": (
                None
                if name == DEFAULT
                else probability_of_improvement(merits[name], merits[DEFAULT])
            ),
            "tied_with_best": is_tied(name),
            "values": [value if math.isfinite(value) else None for value in values[name]],
        }
        for name in order
    ]
