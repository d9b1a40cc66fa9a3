"""How a sweep got to its winner, whether the winner holds up, and what it all cost."""

import math

import numpy as np
from matplotlib.axes import Axes

from tune_rl.analysis import drawing
from tune_rl.analysis.drawing import BLUE, GREY, STEPS, VERMILION, NothingToPlot, axes, literal
from tune_rl.analysis.results import SweepResults
from tune_rl.records.results import Result
from tune_rl.records.values import percent

_LABELLED_TRIALS = 24
_TIMED_TRIALS = 12
_PHASES = {
    "sample": BLUE,
    "grad": drawing.ORANGE,
    "replay": drawing.GREEN,
    "load": drawing.SKY,
    "update": drawing.PURPLE,
    "evaluate": VERMILION,
}
_PHASE_NAMES = {"grad": "learn", "update": "send weights"}


def plot_family_tree(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """PBT's trials as lanes, with a link wherever one took over another's checkpoint.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = list(sweep.record.trials.values())
    if not any(trial.exploits for trial in trials):
        raise NothingToPlot("No trial has taken over another's checkpoint.")
    ax = axes(ax, "PBT family tree", STEPS, "trial")
    lane = {trial.id: index for index, trial in enumerate(trials)}

    def draw(results: list[Result], label: str, color: str, width: float) -> None:
        steps: list[float] = []
        lanes: list[float] = []
        for result in results:
            parent = result.parent
            steps += [parent.timesteps if parent else 0, result.timesteps, math.nan]
            lanes += [lane[(parent or result).trial_id], lane[result.trial_id], math.nan]
        ax.plot(steps, lanes, "o-", ms=width + 1, color=color, lw=width, label=label)

    draw([result for trial in trials for result in trial.results], "all trials", GREY, 1)
    if sweep.best_trial:
        draw(sweep.record.trials[sweep.best_trial].lineage(), "the winner's line", VERMILION, 3)
    every = math.ceil(len(trials) / _LABELLED_TRIALS)
    ax.set_yticks(range(0, len(trials), every), [literal(t.name, 20) for t in trials[::every]])
    ax.invert_yaxis()
    drawing.legend(ax)
    return ax


def plot_confirmation(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each confirmed config on unseen seeds: every run, their mean and the median's interval.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    if not (found := sweep.confirmation):
        advice = f" Run: {sweep.confirm_command}" if sweep.confirm_command else ""
        raise NothingToPlot(f"The sweep has not been confirmed.{advice}")
    entries = found["configs"]
    ax = axes(ax, "On unseen seeds", f"last {found['metric']}", "config")
    for row, entry in enumerate(entries):
        runs, level = entry["values"], percent(entry["confidence"])
        hidden = "_" if row else ""  # a label that starts so stays out of the legend
        ax.plot(runs, [row + 0.2] * len(runs), "|", color=GREY, label=f"{hidden}a seed")
        if entry["interval"]:
            label = f"{hidden}median, at {level}"
            ax.plot(entry["interval"], [row, row], color=BLUE, lw=3, label=label)
        ax.plot(entry["score"], row, "o", color=VERMILION, ms=8, label=f"{hidden}mean")
    ax.set_yticks(range(len(entries)), [literal(entry["id"], 20) for entry in entries])
    ax.set_ylim(len(entries) - 0.4, -0.6)
    drawing.legend(ax)
    return ax


def plot_time(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Where the best trials' time went. With workers, learning overlaps with the rest.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = [t for t in sweep.ranked if not math.isnan(t.last("timers/sample_time_s"))]
    if not (trials := trials[:_TIMED_TRIALS]):
        raise NothingToPlot("No trial has reported its timers.")
    ax = axes(ax, "Where the time went", "seconds (of one seed)", "trial")
    rows, left = range(len(trials)), np.zeros(len(trials))
    for phase, color in _PHASES.items():
        key = f"timers/{phase}_time_s"
        seconds = np.array([np.nansum([r.value(key) for r in t.results]) for t in trials])
        if seconds.any():
            ax.barh(rows, seconds, left=left, color=color, label=_PHASE_NAMES.get(phase, phase))
            left += seconds
    ax.set_yticks(rows, [literal(trial.name, 20) for trial in trials])
    ax.invert_yaxis()
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
