"""Orders a sweep's configs by all their runs, and its trials by their configs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from tune_rl.errors import ConfigError
from tune_rl.records.constraints import Constraint, Measures, excess
from tune_rl.records.history import Sweep, Trial
from tune_rl.stats import score_unit

RETURNS = ("score", "score_auc", "episode_reward_mean")  # in a trainer's result, more is better


def plain_mode(metric: str) -> str:
    """The direction of a metric for which nobody has given one. Raises ConfigError if in doubt."""
    name = metric.rpartition("/")[2]
    if name in (*RETURNS, "episode_reward_min", "episode_reward_max", "success_rate"):
        return "max"
    if name == "time_total_s":
        return "min"
    raise ConfigError(f"mode: is a higher {metric} better? Say so with 'max', or else 'min'.")


def merit(value: float, mode: str) -> float:
    """Higher is better, and a value that is not finite is worst."""
    if not math.isfinite(value):
        return -math.inf
    return value if mode == "max" else -value


def has_value(trial: Trial, metric: str) -> bool:
    return trial.status == "finished" and math.isfinite(trial.last(metric))


def by_config(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.role.config_name].append(trial)
    return grouped


def last_measures(trials: Iterable[Trial]) -> list[Measures]:
    return [
        trial.results[-1].metrics
        for trial in trials
        if trial.status == "finished" and trial.results
    ]


def by_mean(
    trials: Iterable[Trial], metric: str, mode: str, constraints: Sequence[Constraint] = ()
) -> list[str]:
    """The names of the configs that have a finished trial, best first.

    A config counts with the mean of its runs, in which a failure is as bad as the worst value seen.
    With several tasks, each counts in units of how much its configs differ, and so does none by
    its scale. `score_auc` and then the training return break ties. Those that keep the
    `constraints` come before all that do not.
    """
    ended = [trial for trial in trials if trial.status in ("finished", "failed")]
    merits: defaultdict[int, list[float]] = defaultdict(list)  # by task, in ascending order
    for trial in sorted(ended, key=lambda trial: merit(trial.last(metric), mode)):
        if has_value(trial, metric):
            merits[trial.role.task].append(merit(trial.last(metric), mode))

    def behind(trial: Trial) -> float:
        known = merits[trial.role.task]
        own = merit(trial.last(metric), mode) if has_value(trial, metric) else known[0]
        return (known[-1] - own) / score_unit(known)

    def place(runs: list[Trial]) -> tuple[float, ...]:
        runs = [run for run in runs if merits[run.role.task]]
        tasks = {run.role.task for run in runs}
        gap = fmean(fmean(behind(run) for run in runs if run.role.task == t) for t in tasks)
        failures = sum(not has_value(run, metric) for run in runs)
        ties = (-fmean(merit(run.last(key), "max") for run in runs) for key in RETURNS[1:])
        return -len(tasks), excess(constraints, last_measures(runs)), gap, failures, *ties

    configs = by_config(ended)
    scored = [name for name, runs in configs.items() if any(has_value(t, metric) for t in runs)]
    return sorted(scored, key=lambda name: place(configs[name]))


def config_order(sweep: Sweep) -> list[str]:
    """As the sweep's recommendation ranks them, and after those, by their means."""
    order = [
        *sweep.ranking,
        *by_mean(competing(sweep), sweep.metric, sweep.mode, sweep.constraints),
    ]
    if sweep.recommendation:
        order.insert(0, sweep.trials[sweep.recommendation["trial"]].role.config_name)
    return list(dict.fromkeys(order))


def competing(sweep: Sweep) -> list[Trial]:
    """The trials but those of `explain`, which test changes to the pick and choose nothing."""
    return [trial for trial in sweep.trials.values() if trial.role.stage != "explain"]


def ranking(sweep: Sweep) -> list[Trial]:
    """Best first: finished trials, then those cut short, then those that failed or have no value.

    The recommended trial comes before them all. Finished ones are in the order of their configs.
    Otherwise the last value of the sweep's metric decides, then that of `score_auc`.
    """
    places = {name: place for place, name in enumerate(config_order(sweep))}
    recommended = (sweep.recommendation or {}).get("trial")

    def place(trial: Trial) -> tuple[float, ...]:
        value = trial.last(sweep.metric)
        own = -merit(value, sweep.mode), -merit(trial.last("score_auc"), "max")
        if trial.id == recommended:
            return (0,)
        if has_value(trial, sweep.metric) and trial.role.stage == "explain":
            return 1, math.inf, math.inf, *own
        if has_value(trial, sweep.metric):
            return 1, places.get(trial.role.config_name, math.inf), trial.role.task, *own
        return 2 if trial.status != "failed" and math.isfinite(value) else 3, *own

    return sorted(sweep.trials.values(), key=place)


def best_configs(sweep: Sweep) -> list[Trial]:
    """The best finished trial of each config, in the order of the configs."""
    names = set(config_order(sweep))
    finished = [trial for trial in ranking(sweep) if has_value(trial, sweep.metric)]
    return [runs[0] for name, runs in by_config(finished).items() if name in names]


def best_trial(sweep: Sweep) -> Trial | None:
    """The recommended trial; or else the best of the best config, if any has finished."""
    if sweep.recommendation:
        return sweep.trials[sweep.recommendation["trial"]]
    return next(iter(best_configs(sweep)), None)
