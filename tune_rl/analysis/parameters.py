"""Which of the searched keys mattered, and how the score depends on each."""

import math
import warnings
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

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
from tune_rl.analysis.results import SweepResults, value_of
from tune_rl.records.values import number

_MIN_TRIALS = 4
_COLUMNS = 3


def _varied_keys(sweep: SweepResults) -> list[str]:
    keys = [k for k in sweep.ranges if len({repr(value_of(t, k)) for t in sweep.ranked}) > 1]
    if not keys:
        raise NothingToPlot("No key differs between trials.")
    return keys


def importances(sweep: SweepResults) -> dict[str, float]:
    """Optuna's fANOVA of each ended trial's place in the leaderboard.

    Places, because a pruned trial's last value is from an earlier step than a finished one's.
    """
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    keys = _varied_keys(sweep)
    ended = [t for t in scored_trials(sweep) if t.status in ("finished", "pruned")]
    outcomes = [(trial.status, trial.last(sweep.metric)) for trial in ended]
    if len(ended) < _MIN_TRIALS or len(set(outcomes)) < 2:
        raise NothingToPlot(f"Importance needs {_MIN_TRIALS} ended trials that are not all tied.")
    columns: dict[str, list[Any]] = {}
    distributions: dict[str, Any] = {}
    for key in keys:
        span, values = sweep.ranges[key], [value_of(trial, key) for trial in ended]
        columns[key] = list(map(span.position if span.is_numeric else repr, values))
        options = sorted(set(columns[key]))
        numeric = span.is_numeric
        distributions[key] = (
            FloatDistribution(0, 1) if numeric else CategoricalDistribution(options)
        )
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study()
    for index, outcome in enumerate(outcomes):
        params = {key: column[index] for key, column in columns.items()}
        place = outcomes.index(outcome)
        study.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=place)
        )
    with warnings.catch_warnings(action="ignore"):  # notes on Optuna's choice of default
        evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, max_depth=6, seed=0)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def plot_importance(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """How much of the trials' ranking each searched key explains."""
    shares = importances(sweep)
    ax = axes(ax, "Parameter importance", "share of the explained variance in rank", "")
    bars = ax.barh(range(len(shares)), list(shares.values()), color=BLUE)
    ax.set_yticks(range(len(shares)), [literal(key, 40) for key in shares])
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.margins(x=0.1)
    ax.invert_yaxis()
    return ax


def plot_parameters(sweep: SweepResults, figure: Figure | None = None) -> list[Axes]:
    """The metric's last value against each searched key, a panel for each."""
    trials, keys = scored_trials(sweep), _varied_keys(sweep)
    rows, columns = math.ceil(len(keys) / _COLUMNS), min(len(keys), _COLUMNS)
    figure = figure or pyplot.figure(layout="constrained")
    figure.set_size_inches(max(4 * columns, 5), 2.8 * rows + 0.4)
    scores = np.array([trial.last(sweep.metric) for trial in trials])
    best = np.array([trial.id == sweep.best_trial for trial in trials])
    finished = np.array([trial.status == "finished" for trial in trials])
    groups: list[tuple[str, Any, dict[str, Any]]] = [
        ("stopped early", ~finished, {"marker": "x", "color": GREY}),
        ("finished", finished & ~best, {"marker": "o", "color": BLUE}),
        ("best", best, {"marker": "*", "color": VERMILION, "ms": 14}),
    ]
    panels = []
    for index, key in enumerate(keys):
        label = "" if index % columns else f"last {sweep.metric}"
        ax = axes(figure.add_subplot(rows, columns, index + 1), "", literal(key, 40), label)
        span, values = sweep.ranges[key], [value_of(trial, key) for trial in trials]
        if not span.is_numeric:
            names = list(dict.fromkeys(map(number, [*span.values, *values])))
            values = [names.index(number(value)) for value in values]
            ax.set_xticks(range(len(names)), [literal(name, 16) for name in names])
            ax.tick_params("x", labelrotation=30 * (sum(map(len, names)) > 30))
            ax.set_xlim(-0.5, len(names) - 0.5)
        for name, chosen, style in groups:
            if chosen.any():
                ax.plot(np.array(values)[chosen], scores[chosen], ls="", label=name, **style)
        if span.is_log:
            log_scale(ax, "x")
        elif span.is_numeric:
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=span.is_integer))
        panels.append(ax)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper right", ncols=3, frameon=False)
    return panels
