"""Orders a sweep's configs by all their runs, and its trials by their configs."""

import math
from collections import defaultdict
from collections.abc import Iterable

from tune_rl.errors import ConfigError
from tune_rl.records.estimates import RETURNS, estimate_configs
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.scores import Scores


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


def config_order(sweep: Sweep) -> list[str]:
    """As the sweep's recommendation ranks them, and after those, by their estimates."""
    order = [*sweep.ranking, *estimate_configs(Scores(sweep), competing(sweep))]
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
