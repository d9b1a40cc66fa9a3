"""Which of the searched keys mattered, and how the score depends on each."""

import math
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
from tune_rl.records.history import Trial
from tune_rl.records.values import number, redact
from tune_rl.stats import ALPHA

CHANCE_IMPORTANCE = " (could be chance)"
_MIN_TRIALS = 4
_MIN_TRUSTED = 8
_TRUSTED_PER_KEY = 3  # configs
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
    """Where each of `sweep.places` lies along each key that they all have."""
    if len(sweep.places) < _MIN_TRIALS or len(set(sweep.places.values())) < 2:
        raise NothingToPlot(f"Importance needs {_MIN_TRIALS} ended configs that are not all tied.")
    columns = {}
    for key in _varied_keys(sweep, sweep.places):
        span, values = sweep.ranges[key], [value_of(trial, key) for trial in sweep.places]
        if not span.is_numeric:
            columns[key] = list(np.unique(list(map(repr, values)), return_inverse=True)[1])
        elif all(map(is_number, values)):
            columns[key] = list(map(span.position, values))
    if not columns:
        raise NothingToPlot("The trials have no searched key in common.")
    return columns


def importances(sweep: SweepResults) -> tuple[dict[str, float], bool]:
    """Each key's share of what a random forest explains of the places, largest first.

    Also whether that forest predicts the places of configs that it has not seen better than chance.
    """
    columns, places = _coordinates(sweep), list(sweep.places.values())
    forest = RandomForestRegressor(64, max_depth=6, oob_score=True, random_state=0)
    forest.fit(np.transpose(list(columns.values())), places)
    shares = zip(columns, forest.feature_importances_, strict=True)
    p_value = stats.pearsonr(forest.oob_prediction_, places, alternative="greater").pvalue
    # Under PBT, a trial's score comes from its donors' values as much as from its own.
    is_enough = len(places) >= max(_MIN_TRUSTED, _TRUSTED_PER_KEY * len(columns))
    trusted = p_value <= ALPHA and is_enough and not sweep.record.mutates
    return dict(sorted(shares, key=lambda share: -share[1])), bool(trusted)


def plot_importance(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """How much of the ranking each searched key explains. Grey if that could be chance.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    shares, trusted = importances(sweep)
    title = "Parameter importance" + ("" if trusted else CHANCE_IMPORTANCE)
    ax = axes(ax, title, "share of the explained variance in rank", "")
    bars = ax.barh(range(len(shares)), list(shares.values()), color=BLUE if trusted else GREY)
    ax.set_yticks(range(len(shares)), [literal(key, 40) for key in shares])
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.margins(x=0.1)
    ax.invert_yaxis()
    return ax


def plot_parameters(sweep: SweepResults, figure: Figure | None = None) -> list[Axes]:
    """The metric's last value against each searched key, a panel for each.

    Args:
        sweep: What `load_sweep` returned.
        figure: Where to draw. Default: a new one.

    Returns:
        The panels.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    scored = [trial for trial in scored_trials(sweep) if trial.role.stage != "explain"]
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
            names = list(dict.fromkeys(map(number, [*redact(list(span.values), key), *values])))
            values = [names.index(number(value)) for value in values]
            ax.set_xticks(range(len(names)), [literal(name, 16) for name in names])
            ax.tick_params("x", labelrotation=30 if sum(map(len, names)) > 30 else 0)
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
