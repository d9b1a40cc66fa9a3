"""The answer of a sweep, as the report and both trackers show it."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tune_rl.analysis import effects
from tune_rl.analysis.drawing import SIZE, NothingToPlot
from tune_rl.analysis.responses import plot_responses
from tune_rl.analysis.results import SweepResults


class Picture(NamedTuple):
    title: str
    png: bytes

    @classmethod
    def of(cls, figure: Figure, title: str) -> "Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=130)
        return cls(title, buffer.getvalue())


def pictures(
    sweep: SweepResults, plots: Iterable[Callable[..., Axes]], size: Any = SIZE
) -> Iterator[Picture]:
    """Pictures of the plots that the sweep has data for."""
    for plot in plots:
        figure = Figure(size, layout="constrained")
        with contextlib.suppress(NothingToPlot):
            yield Picture.of(figure, plot(sweep, ax=figure.add_subplot()).get_title("left"))


def answer_pictures(sweep: SweepResults) -> dict[str, Picture]:
    """Pictures by file name: what `explain` found, and the rates, schedules and epsilons tried."""
    plots = {
        "effects": effects.plot_effects,
        "peak_rate": effects.plot_peak_rates,
        "schedules": effects.plot_schedules_tried,
        "epsilons": effects.plot_distributions_tried,
    }
    heights = {"effects": effects.effects_height(sweep)}
    shown = {}
    with contextlib.suppress(NothingToPlot):
        figure = plot_responses(sweep, Figure(layout="constrained"))
        shown["responses"] = Picture.of(figure, "Response curves")
    return shown | {
        name: picture
        for name, plot in plots.items()
        for picture in pictures(sweep, [plot], (SIZE[0], heights.get(name, 4.6)))
    }
