"""A line for each trial: its score, its learner's state and its learning rate."""

import math

import numpy as np
from matplotlib.axes import Axes

from tune_rl.analysis.drawing import (
    STEPS,
    NothingToPlot,
    axes,
    by_score,
    legend,
    log_if_positive,
    marker_for,
    scored_trials,
)
from tune_rl.analysis.group_curves import plot_groups
from tune_rl.analysis.groups import Groups, Keys, Sources
from tune_rl.analysis.results import SweepResults
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.diagnostics import DIAGNOSTICS, stat_keys
from tune_rl.records.history import Trial
from tune_rl.records.values import values_under


def plot_scores(
    sweep: Sources, metric: str | None = None, ax: Axes | None = None, by: Keys = None
) -> Axes:
    """`score`, or another metric, over steps. Pruned trials are faded; a band spans the seeds.

    Args:
        sweep: What `load_sweep` returned, or a list of those.
        metric: What to show in place of `score`.
        ax: Where to draw. Default: a new figure.
        by: Keys, as for `compare`. With them, or with a list, each group of whole runs gets one
            labelled curve: its mean, with a 95% interval over seeds.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    if by is not None or not isinstance(sweep, SweepResults):
        return plot_groups(Groups(sweep, by, metric, "max" if metric else None), ax)
    trials = scored_trials(sweep)
    shown = metric or ("score" if "score" in trials[0].results[-1].metrics else sweep.metric)
    if not any(shown in trial.results[-1].metrics for trial in trials):
        raise NothingToPlot(f"No trial has reported {shown}.")
    ax = axes(ax, "Learning curves", STEPS, shown)
    for trial, style in by_score(sweep, trials, ax):
        results = [r for r in trial.results if shown != "score" or trial.is_scored(r.metrics)]
        steps, values = [r.env_steps for r in results], [r.value(shown) for r in results]
        ax.plot(steps, values, marker=marker_for(int(np.isfinite(values).sum())), **style)
        seeds = np.array([values_under(result.metrics, "score_per_seed/") for result in results])
        if shown == "score" and seeds.shape[-1] > 1:
            band = {"color": style["color"], "alpha": 0.15 * style["alpha"], "lw": 0}
            ax.fill_between(steps, seeds.min(1), seeds.max(1), **band)
    legend(ax)
    return ax


def plot_success_rate(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """The share of episodes whose `info` told of a success: in evaluation, or else in training.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    if not (key := sweep.success_key):
        raise NothingToPlot("No trial has reported a success rate.")
    ax = _plot_series(sweep, dict.fromkeys(scored_trials(sweep), key), "Success rate", key, ax)
    ax.set_ylim(-0.03, 1.03)
    return ax


def plot_diagnostic(sweep: SweepResults, name: str, ax: Axes | None = None) -> Axes:
    """One of `learner_stats`, such as "entropy", over steps. Of several policies, the first's.

    Args:
        sweep: What `load_sweep` returned.
        name: The statistic, such as `kl` or `mean_q`.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
        ConfigError: No learner reports `name`.
    """
    trials = scored_trials(sweep)
    keys = {t: found[0] for t in trials if (found := stat_keys(t.results[-1].metrics, name))}
    if not keys and name not in DIAGNOSTICS:
        known = {k.rpartition("/")[2] for k in trials[0].results[-1].metrics if "/learner_" in k}
        raise ConfigError(f"name: learners report no {name!r}.{did_you_mean(name, known)}")
    ax = _plot_series(sweep, keys, DIAGNOSTICS.get(name, name), name, ax)
    if name in ("kl", "grad_gnorm"):
        log_if_positive(ax, "y")
    elif name == "vf_explained_var":  # a critic that starts out far off would flatten the rest
        ax.set_ylim(max(ax.get_ylim()[0], -1), 1.03)
    return ax


def _plot_series(
    sweep: SweepResults, keys: dict[Trial, str], title: str, label: str, ax: Axes | None
) -> Axes:
    """A line for each trial through the results in which its key has a value."""
    lines = {}
    for trial, key in keys.items():
        points = [(result.env_steps, result.value(key)) for result in trial.results]
        if finite := [point for point in points if math.isfinite(point[1])]:
            lines[trial] = finite
    if not lines:
        raise NothingToPlot(f"No trial has reported {label}.")
    ax = axes(ax, title, STEPS, label)
    for trial, style in by_score(sweep, list(lines), ax):
        ax.plot(*zip(*lines[trial], strict=True), marker=marker_for(len(lines[trial])), **style)
    legend(ax)
    return ax


def plot_learning_rates(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """The rate that was applied at each result. Under PBT, along each trial's line of donors.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = scored_trials(sweep)
    key = next((k for k in trials[0].results[-1].metrics if k.endswith("/cur_lr")), None)
    if key is None:
        raise NothingToPlot("No trial has reported its learning rate.")
    ax = axes(ax, "Applied learning rates", STEPS, "learning rate")
    for trial, style in by_score(sweep, trials, ax):
        results = trial.lineage()
        steps, rates = [r.timesteps for r in results], [r.value(key) for r in results]
        drawstyle = "steps-pre" if sweep.record.mutates else "default"
        ax.plot(steps, rates, marker=marker_for(len(steps)), drawstyle=drawstyle, **style)
    log_if_positive(ax, "y")
    legend(ax)
    return ax
