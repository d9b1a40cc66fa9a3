"""What the plots share: axes, colours that colour-blind readers can tell apart, and labels."""

import math
from collections.abc import Iterator
from typing import Any

from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patheffects import withStroke
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter

from tune_rl.analysis.results import SweepResults
from tune_rl.records.history import Trial

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, GREY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#999999",
)  # fmt: skip
SIZE, WIDE = (7, 4), (8.5, 4)  # the second leaves room for a legend
STEPS = "environment steps"
# Viridis without its lightest yellow, which is hard to see on white.
_SCORES = ListedColormap(colormaps["viridis"]([step / 100 for step in range(93)]))


class NothingToPlot(ValueError):
    """The sweep holds nothing of the kind that a plot shows."""


def axes(ax: Axes | None, title: str, x: str, y: str) -> Axes:
    ax = ax or pyplot.figure(figsize=SIZE, layout="constrained").add_subplot()
    ax.set_title(literal(title), loc="left", fontsize=11)
    ax.set(xlabel=literal(x), ylabel=literal(y), axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    if x == STEPS:
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    return ax


def literal(text: object, limit: int = 80) -> str:
    """Text that matplotlib shows as it is, instead of reading it as mathematics."""
    shown = str(text)
    shown = shown if len(shown) <= limit else f"{shown[: limit - 1]}…"
    return shown.replace("$", r"\$")


def log_scale(ax: Axes, axis: str) -> None:
    """Call after drawing. Ticks are plain numbers, and denser over a short range."""
    ax.set(**{f"{axis}scale": "log"})
    low, high = getattr(ax, f"get_{axis}lim")()
    ticks = getattr(ax, f"{axis}axis")
    ticks.set_major_locator(LogLocator(subs=_ticks_in_a_decade(high / low)))
    ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ticks.set_minor_formatter(NullFormatter())


def _ticks_in_a_decade(ratio: float) -> tuple[int, ...]:
    if ratio > 300:
        return (1,)
    return (1, 3) if ratio > 10 else (1, 2, 3, 5)


def log_if_positive(ax: Axes, axis: str) -> None:
    """A zero, where a schedule ends, runs off the edge."""
    if (ax.dataLim.xmax if axis == "x" else ax.dataLim.ymax) > 0:
        log_scale(ax, axis)


def marker_for(points: int) -> str:
    """A marker for a single point, which a line would not show."""
    return "o" if points == 1 else ""


def scored_trials(sweep: SweepResults) -> list[Trial]:
    """Best first."""
    trials = [trial for trial in sweep.ranked if math.isfinite(trial.last(sweep.metric))]
    if not trials:
        raise NothingToPlot(f"No trial has reported a value of {sweep.metric}.")
    return trials


def by_score(
    sweep: SweepResults, trials: list[Trial], ax: Axes
) -> Iterator[tuple[Trial, dict[str, Any]]]:
    """Each trial with its line's style, the best last so that it lies on top. Adds the key."""
    values = [trial.last(sweep.metric) for trial in trials]
    margin = 0.5 if min(values) == max(values) else 0
    colours = ScalarMappable(
        Normalize(min(values) - margin, max(values) + margin),
        _SCORES if sweep.mode == "max" else _SCORES.reversed(),
    )
    ax.figure.colorbar(colours, ax=ax, label=literal(f"last {sweep.metric}"))
    crowding = min(1.0, 6 / math.sqrt(len(trials)))
    for trial in reversed(trials):
        style: dict[str, Any] = {"color": colours.to_rgba(trial.last(sweep.metric)), "lw": 1.3}  # type: ignore[arg-type]
        style["alpha"] = crowding * (0.35 if trial.status in ("pruned", "failed") else 0.9)
        if trial.id == sweep.best_trial:
            outline = [withStroke(linewidth=4.5, foreground="black")]
            style |= {"lw": 2.5, "alpha": 1, "path_effects": outline}
            style["label"] = literal(f"best: {trial.name}", 40)
        yield trial, style


def legend(ax: Axes) -> None:
    """Above the plot, where it covers no line."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0, ncols=2)
