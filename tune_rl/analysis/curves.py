"""A line for each trial: its score, its learner's state, its epsilons and what they earned."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tune_rl.analysis.drawing import (
    STEPS,
    NothingToPlot,
    axes,
    by_score,
    legend,
    log_scale,
    scored_trials,
)
from tune_rl.analysis.results import SweepResults
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.diagnostics import DIAGNOSTICS, stat_keys
from tune_rl.records.history import Result, Trial
from tune_rl.records.values import EPSILONS, RETURNS


def _under(result: Result, prefix: str) -> list[float]:
    return [result.value(key) for key in result.metrics if key.startswith(prefix)]


def _marker(points: int) -> str:
    return "o" if points == 1 else ""


def plot_scores(sweep: SweepResults, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """`score`, or another metric, over steps. Pruned trials are faded; a band spans the seeds."""
    trials = scored_trials(sweep)
    shown = metric or ("score" if "score" in trials[0].results[-1].metrics else sweep.metric)
    if not any(shown in trial.results[-1].metrics for trial in trials):
        raise NothingToPlot(f"No trial has reported {shown}.")
    ax = axes(ax, "Learning curves", STEPS, shown)
    for trial, style in by_score(sweep, trials, ax):
        steps = [result.env_steps for result in trial.results]
        values = [result.value(shown) for result in trial.results]
        ax.plot(steps, values, marker=_marker(int(np.isfinite(values).sum())), **style)
        seeds = np.array([_under(result, "score_per_seed/") for result in trial.results])
        if shown == "score" and seeds.shape[1] > 1:
            band = {"color": style["color"], "alpha": 0.15 * style["alpha"], "lw": 0}
            ax.fill_between(steps, seeds.min(1), seeds.max(1), **band)
    legend(ax)
    return ax


def plot_success_rate(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """The share of episodes whose `info` had `is_success`: in evaluation, or else in training."""
    if not (key := sweep.success_key):
        raise NothingToPlot("No trial has reported a success rate.")
    ax = _plot_series(sweep, dict.fromkeys(scored_trials(sweep), key), "Success rate", key, ax)
    ax.set_ylim(-0.03, 1.03)
    return ax


def plot_diagnostic(sweep: SweepResults, name: str, ax: Axes | None = None) -> Axes:
    """One of `learner_stats`, such as "entropy", over steps. Of several policies, the first's."""
    trials = scored_trials(sweep)
    keys = {t: found[0] for t in trials if (found := stat_keys(t.results[-1].metrics, name))}
    if not keys and name not in DIAGNOSTICS:
        known = {k.rpartition("/")[2] for k in trials[0].results[-1].metrics if "/learner_" in k}
        raise ConfigError(f"name: learners report no {name!r}.{did_you_mean(name, known)}")
    ax = _plot_series(sweep, keys, DIAGNOSTICS.get(name, name), name, ax)
    if name in ("kl", "grad_gnorm"):
        _log_if_positive(ax, "y")
    elif name == "vf_explained_var":  # a critic that starts out far off would flatten the rest
        ax.set_ylim(max(ax.get_ylim()[0], -1), 1.03)
    return ax


def _plot_series(
    sweep: SweepResults, keys: dict[Trial, str], title: str, label: str, ax: Axes | None
) -> Axes:
    """A line for each trial through the results in which its key has a value."""
    lines = {
        trial: points
        for trial, key in keys.items()
        if (points := [(r.env_steps, v) for r in trial.results if math.isfinite(v := r.value(key))])
    }
    if not lines:
        raise NothingToPlot(f"No trial has reported {label}.")
    ax = axes(ax, title, STEPS, label)
    for trial, style in by_score(sweep, list(lines), ax):
        ax.plot(*zip(*lines[trial], strict=True), marker=_marker(len(lines[trial])), **style)
    legend(ax)
    return ax


def plot_learning_rates(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """The rate that was applied at each result. Under PBT, along each trial's line of donors."""
    trials = scored_trials(sweep)
    key = next((k for k in trials[0].results[-1].metrics if k.endswith("/cur_lr")), None)
    if key is None:
        raise NothingToPlot("No trial has reported its learning rate.")
    ax = axes(ax, "Applied learning rates", STEPS, "learning rate")
    for trial, style in by_score(sweep, trials, ax):
        results = trial.lineage()
        steps, rates = [r.timesteps for r in results], [r.value(key) for r in results]
        drawstyle = "steps-pre" if sweep.record.mutates else "default"
        ax.plot(steps, rates, marker=_marker(len(steps)), drawstyle=drawstyle, **style)
    _log_if_positive(ax, "y")
    legend(ax)
    return ax


def _log_if_positive(ax: Axes, axis: str) -> None:
    """A zero, where a schedule ends, runs off the edge."""
    if (ax.dataLim.xmax if axis == "x" else ax.dataLim.ymax) > 0:
        log_scale(ax, axis)


def _explorers(sweep: SweepResults) -> list[Trial]:
    trials = [t for t in scored_trials(sweep) if any(_under(t.results[0], EPSILONS))]
    if not trials:
        raise NothingToPlot("No trial has explored with an epsilon.")
    return trials


def plot_epsilons(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each trial's last epsilons over its workers; or over steps, where all workers share one."""
    trials = _explorers(sweep)
    spread = any(len(set(_under(trial.results[-1], EPSILONS))) > 1 for trial in trials)
    remote = f"{EPSILONS}worker_1" in trials[0].results[-1].metrics
    x = STEPS if not spread else "worker" if remote else "environment"
    ax = axes(ax, "Epsilon distributions" if spread else "Applied epsilon", x, "epsilon")
    for trial, style in by_score(sweep, trials, ax):
        if spread:
            epsilons = _under(trial.results[-1], EPSILONS)
            ax.plot(np.arange(len(epsilons)) + remote, epsilons, marker="o", ms=4, **style)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            steps = [result.timesteps for result in trial.lineage()]
            epsilons = [_under(result, EPSILONS)[0] for result in trial.lineage()]
            ax.plot(steps, epsilons, marker=_marker(len(steps)), **style)
    _log_if_positive(ax, "y")
    legend(ax)
    return ax


def plot_worker_returns(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """What exploring costs: each worker's training return against its epsilon, at the end."""
    trials = _explorers(sweep)
    ax = axes(ax, "Return of each worker", "epsilon", "mean training return")
    for trial, style in by_score(sweep, trials, ax):
        last = trial.results[-1]
        ax.plot(_under(last, EPSILONS), _under(last, RETURNS), "o", ms=3 + style["lw"], **style)
    _log_if_positive(ax, "x")
    legend(ax)
    return ax
