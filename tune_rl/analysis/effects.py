"""What matters in a sweep's config: the measured effects, and the rates and schedules tried."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tune_rl.analysis import drawing
from tune_rl.analysis.drawing import BLUE, GREEN, GREY, VERMILION, NothingToPlot, axes, literal
from tune_rl.analysis.results import SweepResults
from tune_rl.config.fields import ScheduleShape
from tune_rl.records.effects import TOPICS, Explanation
from tune_rl.records.history import Trial
from tune_rl.records.labels import epsilon_label, schedule_label
from tune_rl.records.standings import by_config, has_value
from tune_rl.records.values import EPSILONS, arms_in, values_under
from tune_rl.schedules import schedule_value

_COLOURS = {"worse": VERMILION, "better": GREEN, "unclear": GREY}
_ALTERNATIVES = (BLUE, drawing.ORANGE, GREEN, drawing.PURPLE, drawing.SKY, "black")


def plot_effects(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """What each change to the recommended config costs or gains, with its interval.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    found = explanation_of(sweep)
    effects = [effect for group in found.by_key().values() for effect in group]
    is_new = ax is None
    ax = axes(ax, f"Changes to config {found.config}", f"{sweep.metric}: worse ← 0 → better", "")
    if is_new:
        ax.figure.set_figheight(effects_height(sweep))  # type: ignore[union-attr]
    for row, effect in enumerate(effects):
        colour = _COLOURS[effect.verdict]
        if effect.interval:
            ax.plot(effect.interval, [row, row], color=colour, lw=3 if effect.is_clear else 1.5)
        is_first = effect.verdict not in [other.verdict for other in effects[:row]]
        ax.plot(effect.change, row, "o", color=colour, label=effect.verdict if is_first else None)
    ax.axvline(0, color="black", lw=0.8)
    names = [f"{TOPICS.get(e.key, e.key).removeprefix('the ')}: {e.label}" for e in effects]
    ax.set_yticks(range(len(effects)), [literal(name, 56) for name in names], fontsize=9)
    ax.set_ylim(len(effects) - 0.4, -0.6)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def explanation_of(sweep: SweepResults) -> Explanation:
    if not sweep.record.explanation:
        raise NothingToPlot(
            f"The sweep has not been explained. Run: tune-rl explain {sweep.folder}"
        )
    return sweep.record.explanation


def effects_height(sweep: SweepResults) -> float:
    """In inches, for `plot_effects`."""
    found = sweep.record.explanation
    return max(1.2 + 0.27 * len(found.effects if found else ()), 2.5)


def plot_peak_rates(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each finished run's last value against its peak rate.

    After `explain`, a line shows its response curve.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = [t for t in sweep.ranked if has_value(t, sweep.metric) and _peak(t)]
    if len({_peak(trial) for trial in trials}) < 2:
        raise NothingToPlot("No two finished trials differ in their learning rate.")
    ax = axes(ax, "Score against peak rate", "peak learning rate", f"last {sweep.metric}")

    def draw(runs: Iterable[Trial], *style: Any, **more: Any) -> None:
        if points := [(_peak(run), run.last(sweep.metric)) for run in runs]:
            ax.plot(*zip(*points, strict=True), *style, **more)

    draw((t for t in trials if t.role.stage != "explain"), "o", color=GREY, ms=4, label="search")
    responses = sweep.record.explanation.responses if sweep.record.explanation else []
    for curve in (each for each in responses if each.key == "lr"):
        ax.plot(curve.values, curve.scores, "o-", color=BLUE, label="only the rate changed")
    if sweep.best in trials:
        draw([sweep.best], "*", color=VERMILION, ms=14, label="recommended")
    drawing.log_scale(ax, "x")
    ax.legend(loc="best", fontsize="small")
    return ax


def plot_schedules_tried(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each config's schedule as a share of its peak. The recommended one is marked.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = _one_of_each(sweep, lambda trial: bool(_peak(trial)))
    if not any(trial.in_force().get("lr_schedule") for trial in trials) or sweep.record.mutates:
        raise NothingToPlot("No trial has a fixed learning-rate schedule.")
    ax = axes(ax, "Schedules tried", drawing.STEPS, "share of the peak rate")
    steps = np.linspace(0, max(trial.timesteps for trial in trials), 300)

    def draw(schedule: Any, peak: float, length: float | None = None, **style: Any) -> None:
        """A schedule for runs of another `length` is stretched over the axis."""
        if isinstance(schedule, dict):
            schedule = ScheduleShape.model_validate(schedule)
        own = np.linspace(0, length or steps[-1], len(steps))
        ax.plot(steps, [schedule_value(schedule, peak, step) / peak for step in own], **style)

    searched = [trial for trial in trials if trial.role.stage != "explain"]
    for trial, style in _styled(sweep, searched, schedule_label):
        draw(trial.in_force().get("lr_schedule"), _peak(trial), **style)
    found = sweep.record.explanation
    effects = (each for each in (found.effects if found else ()) if each.key == "lr_schedule")
    length = found.timesteps if found else None
    for effect, colour in zip(effects, itertools.cycle(_ALTERNATIVES)):
        label = f"{effect.label}: {effect.change:+.3g}, {effect.verdict}"
        draw(effect.tried, 1.0, length, color=colour, lw=1.4, ls="--", label=label)
    _legend_below(ax)
    return ax


def plot_distributions_tried(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each config's epsilons halfway through its run. The recommended one is marked.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = _one_of_each(sweep, lambda trial: any(_epsilons(trial)))
    if len({epsilon_label(trial.in_force()) for trial in trials}) < 2:
        raise NothingToPlot("No two trials differ in their epsilons.")
    ax = axes(ax, "Epsilon distributions tried", "environment or arm", "epsilon, halfway")
    for trial, style in _styled(sweep, trials, epsilon_label):
        ax.plot(sorted(_epsilons(trial), reverse=True), marker="o", ms=4, **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    drawing.log_if_positive(ax, "y")
    _legend_below(ax)
    return ax


def _peak(trial: Trial) -> float:
    """0 if it is not known, as for a training function, whose keys may mean anything."""
    if not any(key.endswith("/cur_lr") for result in trial.results[:1] for key in result.metrics):
        return 0.0
    config = trial.in_force()
    schedule = config.get("lr_schedule")
    rates = [rate for _, rate in schedule] if isinstance(schedule, list) else [config.get("lr", 0)]
    return max(map(float, rates))


def _epsilons(trial: Trial) -> list[float]:
    metrics = trial.results[len(trial.results) // 2].metrics
    return [arm["epsilon"] for arm in arms_in(metrics)] or values_under(metrics, EPSILONS)


def _one_of_each(sweep: SweepResults, is_shown: Callable[[Trial], bool]) -> list[Trial]:
    scored = (t for t in sweep.ranked if math.isfinite(t.last(sweep.metric)) and is_shown(t))
    return [runs[0] for runs in by_config(scored).values()]


def _styled(
    sweep: SweepResults, trials: list[Trial], label: Callable[[dict[str, Any]], str]
) -> Iterable[tuple[Trial, dict[str, Any]]]:
    """The trials with their line styles. All but the recommended one are faint."""
    others = [trial for trial in trials if trial is not sweep.best]
    for trial in others:
        yield (
            trial,
            {"color": GREY, "alpha": 0.35, "label": "tried" if trial is others[0] else None},
        )
    if sweep.best in trials:
        text = literal(f"recommended: {label(sweep.best.in_force())}")
        yield sweep.best, {"color": VERMILION, "lw": 3, "label": text}


def _legend_below(ax: Axes) -> None:
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize=8)
