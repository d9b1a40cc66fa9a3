"""The response curves that `explain` has measured."""

import math
import textwrap
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tune_rl.analysis.drawing import BLUE, GREY, VERMILION, NothingToPlot, axes, literal
from tune_rl.analysis.effects import explanation_of
from tune_rl.analysis.results import SweepResults
from tune_rl.records.effects import Response
from tune_rl.records.values import number

_COLUMNS, _UPRIGHT_TICKS = 3, 4
_LOG_FROM = 10  # the ratio of the highest value to the lowest


def plot_responses(sweep: SweepResults, figure: Figure | None = None) -> Figure:
    """The score against each key that `explain` has varied, with the other keys as recommended.

    Args:
        sweep: What `load_sweep` returned.
        figure: Where to draw. Default: a new one.

    Returns:
        The figure, with axes for each key.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    responses = explanation_of(sweep).responses
    if not responses:
        raise NothingToPlot(f"It has no curves. Run: tune-rl explain {sweep.folder}")
    columns, rows = min(len(responses), _COLUMNS), math.ceil(len(responses) / _COLUMNS)
    figure = figure or pyplot.figure(layout="constrained")
    figure.set_size_inches(1.5 + 2.8 * columns, 0.5 + 2.7 * rows)
    first, legend = None, dict[str, Any]()
    for place, response in enumerate(responses):
        ax = figure.add_subplot(rows, columns, place + 1, sharey=first)
        title = response.key.removeprefix("exploration_config.")
        title = title if title == response.key else f"exploration: {title}"
        _draw(axes(ax, title, "", "" if place % columns else sweep.metric), response)
        first = first or ax
        legend |= {
            label: handle for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
    figure.legend(legend.values(), list(legend), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _draw(ax: Axes, response: Response) -> None:
    values = response.values
    is_curve = len(values) > 2 and all(type(value) in (int, float) for value in values)
    places = values if is_curve else list(range(len(values)))
    if is_curve:
        ax.plot(places, response.scores, color=GREY, lw=1)
        ax.set_xscale("log" if 0 < _LOG_FROM * min(values) <= max(values) else "linear")
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.set_xlim(-0.5, len(values) - 0.5)
    points = zip(places, values, response.scores, response.intervals, response.labels, strict=True)
    for place, value, score, interval, label in points:
        is_good = value in response.good_range
        colour = BLUE if is_good else VERMILION
        if interval:
            ax.plot([place, place], interval, color=colour, lw=1.5)
        name = "not clearly below the best" if is_good else "clearly below the best"
        ax.plot(place, score, "o", color=colour, label=name)
        if label is None:
            ax.plot(place, score, "o", ms=12, mfc="none", color="black", label="recommended")
    ticks = list(map(_tick, values, response.labels))
    if is_curve or len(ticks) <= _UPRIGHT_TICKS:
        ax.set_xticks(places, [textwrap.fill(each, 11, break_long_words=False) for each in ticks])
    else:
        ax.set_xticks(places, ticks, rotation=30, ha="right")
    ax.tick_params(axis="x", labelsize=8)


def _tick(value: Any, label: str | None) -> str:
    is_short = not isinstance(value, dict | list | None)
    text = number(value) if is_short else label or "as it is"
    return literal(text, 40)
