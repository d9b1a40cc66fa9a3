"""Which of the searched keys mattered, and how the score depends on each."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

from tune_rl.analysis.drawing import (
    BLUE,
    GREY,
    VERMILION,
    NothingToPlot,
    axes,
    literal,
    log_scale,
    scored_trials,
)
from tune_rl.analysis.ranges import is_number
from tune_rl.analysis.results import SweepResults, value_of
from tune_rl.analysis.statistics import ALPHA
from tune_rl.records.history import Trial
from tune_rl.records.values import number

_MIN_TRIALS = 4
_MIN_TRUSTED = 8
_COLUMNS = 3
_MARKERS: dict[str, dict[str, Any]] = {
    "stopped early": {"marker": "x", "color": GREY},
    "finished": {"marker": "o", "color": BLUE},
    "best": {"marker": "*", "color": VERMILION, "ms": 14},
}


def _has_value(sweep: SweepResults, trial: Trial, key: str) -> bool:
    """The default config, and one of another algorithm, lack some searched keys."""
    value = value_of(trial, key)
    if sweep.ranges[key].is_numeric:
        return is_number(value)
    return value is not None or key in trial.searched


def _varied_keys(sweep: SweepResults, trials: Iterable[Trial]) -> list[str]:
    keys = [
        key
        for key in sweep.ranges
        if len({repr(value_of(t, key)) for t in trials if _has_value(sweep, t, key)}) > 1
    ]
    if not keys:
        raise NothingToPlot("No key differs between trials.")
    return keys


def _coordinates(sweep: SweepResults) -> dict[str, list[float]]:
    """Where each of `sweep.places` lies, from 0 to 1, along each key that they all have."""
    if len(sweep.places) < _MIN_TRIALS or len(set(sweep.places.values())) < 2:
        raise NothingToPlot(f"Importance needs {_MIN_TRIALS} ended configs that are not all tied.")
    columns = {}
    for key in _varied_keys(sweep, sweep.places):
        span, values = sweep.ranges[key], [value_of(trial, key) for trial in sweep.places]
        if not span.is_numeric:
            options = sorted(set(map(repr, values)))
            columns[key] = [options.index(repr(value)) / len(options) for value in values]
        elif all(map(is_number, values)):
            columns[key] = list(map(span.position, values))
    if not columns:
        raise NothingToPlot("The trials have no searched key in common.")
    return columns


def keys_explain_places(sweep: SweepResults) -> bool:
    """Whether a forest predicts, better than chance, the places of configs that it has not seen."""
    columns, places = _coordinates(sweep), list(sweep.places.values())
    # Under PBT, a trial's score comes from its donors' values as much as from its own.
    if len(places) < _MIN_TRUSTED or sweep.record.mutates:
        return False
    forest = RandomForestRegressor(64, max_depth=6, oob_score=True, random_state=0)
    predicted = forest.fit(np.transpose(list(columns.values())), places).oob_prediction_
    return bool(stats.kendalltau(predicted, places, alternative="greater").pvalue <= ALPHA)


def importances(sweep: SweepResults) -> dict[str, float]:
    """Optuna's fANOVA of each config's place in the leaderboard."""
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    columns = _coordinates(sweep)
    distributions: dict[str, Any] = {
        key: FloatDistribution(0, 1)
        if sweep.ranges[key].is_numeric
        else CategoricalDistribution(sorted(set(column)))
        for key, column in columns.items()
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study()
    for index, place in enumerate(sweep.places.values()):
        params = {key: column[index] for key, column in columns.items()}
        study.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=place)
        )
    with warnings.catch_warnings(action="ignore"):  # notes on Optuna's choice of default
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, max_depth=6, seed=0)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def plot_importance(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """How much of the ranking each searched key explains. Grey if that could be chance."""
    shares, trusted = importances(sweep), keys_explain_places(sweep)
    title = "Parameter importance" + ("" if trusted else " (could be chance)")
    ax = axes(ax, title, "share of the explained variance in rank", "")
    bars = ax.barh(range(len(shares)), list(shares.values()), color=BLUE if trusted else GREY)
    ax.set_yticks(range(len(shares)), [literal(key, 40) for key in shares])
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.margins(x=0.1)
    ax.invert_yaxis()
    return ax


def plot_parameters(sweep: SweepResults, figure: Figure | None = None) -> list[Axes]:
    """The metric's last value against each searched key, a panel for each."""
    scored = scored_trials(sweep)
    keys = _varied_keys(sweep, scored)
    rows, columns = math.ceil(len(keys) / _COLUMNS), min(len(keys), _COLUMNS)
    figure = figure or pyplot.figure(layout="constrained")
    figure.set_size_inches(max(4 * columns, 5), 2.8 * rows + 0.4)
    panels = []
    for index, key in enumerate(keys):
        label = "" if index % columns else f"last {sweep.metric}"
        ax = axes(figure.add_subplot(rows, columns, index + 1), "", literal(key, 40), label)
        trials = [trial for trial in scored if _has_value(sweep, trial, key)]
        span, values = sweep.ranges[key], [value_of(trial, key) for trial in trials]
        if not span.is_numeric:
            names = list(dict.fromkeys(map(number, [*span.values, *values])))
            values = [names.index(number(value)) for value in values]
            ax.set_xticks(range(len(names)), [literal(name, 16) for name in names])
            ax.tick_params("x", labelrotation=30 * (sum(map(len, names)) > 30))
            ax.set_xlim(-0.5, len(names) - 0.5)
        scores = np.array([trial.last(sweep.metric) for trial in trials])
        kinds = np.array([t.status if t.status == "finished" else "stopped early" for t in trials])
        kinds[[trial is sweep.best for trial in trials]] = "best"
        for name, style in _MARKERS.items():
            if (chosen := kinds == name).any():
                ax.plot(np.array(values)[chosen], scores[chosen], ls="", label=name, **style)
        if span.is_log:
            log_scale(ax, "x")
        elif span.is_numeric:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=span.is_integer))
        panels.append(ax)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=3, frameon=False)
    return panels
