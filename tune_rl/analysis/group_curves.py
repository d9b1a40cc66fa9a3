"""A learning curve for each group of runs: their mean, with a band over the seeds."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tune_rl.analysis import drawing
from tune_rl.analysis.comparing import seed_means
from tune_rl.analysis.drawing import STEPS, WIDE, NothingToPlot, axes, literal, marker_for
from tune_rl.analysis.groups import Group, Groups, Run
from tune_rl.analysis.tables import key_label
from tune_rl.arrays import Array
from tune_rl.errors import ConfigError
from tune_rl.stats import student_quantile

_COLOURS = (
    *(drawing.BLUE, drawing.ORANGE, drawing.GREEN, drawing.VERMILION),
    *(drawing.SKY, drawing.PURPLE, drawing.GREY),
)
_STYLES = list(itertools.product(("-", "--", ":", "-."), _COLOURS))


def plot_groups(groups: Groups, ax: Axes | None = None) -> Axes:
    tasks = len(groups.tasks) if groups.is_normalized else 1
    shown = [group for group in groups if len(group.by_task()) == tasks and _steps(groups, group)]
    if not 0 < len(shown) <= len(_STYLES):
        raise NothingToPlot(f"A plot takes 1 to {len(_STYLES)} groups of runs, not {len(shown)}.")
    label = f"{groups.metric}, scaled on each task" if groups.is_normalized else groups.metric
    ax = axes(ax, "Learning curves, with 95% intervals over seeds", STEPS, label)
    curves = sorted(
        ((group, *_mean_curve(groups, group)) for group in shown),
        key=lambda each: -groups.sign * each[2][-1],
    )
    lines = []
    for (_, steps, mean, reach), (dashes, colour) in zip(curves, _STYLES, strict=False):
        lines += ax.plot(steps, mean, color=colour, ls=dashes, marker=marker_for(len(steps)))
        ax.fill_between(steps, mean - reach, mean + reach, color=colour, alpha=0.15, lw=0)
    labels = [literal(", ".join(map(key_label, group.values)), 60) for group, *_ in curves]
    for line, name in zip(lines, labels, strict=True):
        line.set_label(name)
    title = literal(",\n".join(groups.keys), 200)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    ax.legend(lines, labels, title=title, frameon=False, fontsize=9, title_fontsize=9, **place)
    return ax


def save_figure(groups: Groups, path: str) -> None:
    """In the format that the file's ending names."""
    figure = Figure(WIDE, layout="constrained")
    try:
        plot_groups(groups, figure.add_subplot())
        with rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(path, dpi=200)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot write {path}: {error}") from None


def _points(groups: Groups, run: Run) -> list[tuple[int, float]]:
    end = run.trial.final.env_steps if run.trial.final else math.inf
    measured = (
        (each.result.env_steps, each.mean) for each in run.trial.measurements(groups.metric)
    )
    return [point for point in measured if point[0] <= end]


def _steps(groups: Groups, group: Group) -> list[int]:
    """The steps of the run with the most measurements."""
    points = max((_points(groups, run) for run in group.runs), key=len, default=[])
    return [step for step, _ in points]


def _mean_curve(groups: Groups, group: Group) -> tuple[list[int], Array, Array]:
    """Its steps, its mean, and the half-width of Student's interval. One seed gives no width."""
    steps, means, variances, seeds = _steps(groups, group), [], [], []
    for task, runs in group.by_task().items():
        curves = [groups.scaled(_curve(groups, run, steps), task) for run in runs]
        by_seed = seed_means(runs, curves)
        means.append(np.mean(curves, axis=0))
        variances.append(by_seed.var(axis=0) / max(len(by_seed) - 1, 1))
        seeds.append(len(by_seed) - 1)
    error = np.sqrt(np.sum(variances, axis=0)) / len(means)
    factor = student_quantile(sum(seeds)) if min(seeds) else 0
    return steps, np.mean(means, axis=0), factor * error


def _curve(groups: Groups, run: Run, steps: list[int]) -> Array:
    """After its last measurement, a run stays at the score that it counts with."""
    known_steps, values = zip(*_points(groups, run) or [(0, run.score)], strict=True)
    return np.asarray(np.interp(steps, known_steps, values, right=run.score))
