"""How trials explored: their fixed epsilons, or the distribution that a bandit learned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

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
from tune_rl.analysis.results import SweepResults
from tune_rl.errors import ConfigError
from tune_rl.records.history import Trial
from tune_rl.records.values import EPSILONS, RETURNS, arms_in, values_under


def plot_epsilons(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """The bandit's arms, if the best trial that explored had one. Otherwise the fixed epsilons.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    best = _explorers(sweep)[0]
    return plot_arms(sweep, ax) if _has_bandit(best) else plot_fixed_epsilons(sweep, ax)


def plot_fixed_epsilons(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """Each trial's last epsilons over its workers; or over steps, where all workers share one."""
    trials = _with_fixed_epsilons(sweep)
    last = {trial: values_under(trial.results[-1].metrics, EPSILONS) for trial in trials}
    if any(len(set(epsilons)) > 1 for epsilons in last.values()):
        has_workers = f"{EPSILONS}worker_1" in trials[0].results[-1].metrics
        unit, first = ("worker", 1) if has_workers else ("environment", 0)
        ax = axes(ax, "Epsilon distributions", unit, "epsilon")
        for trial, style in by_score(sweep, trials, ax):
            ax.plot(first + np.arange(len(last[trial])), last[trial], marker="o", ms=4, **style)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax = axes(ax, "Applied epsilon", STEPS, "epsilon")
        for trial, style in by_score(sweep, trials, ax):
            steps = [result.timesteps for result in trial.lineage()]
            epsilons = [values_under(result.metrics, EPSILONS)[0] for result in trial.lineage()]
            ax.plot(steps, epsilons, marker=marker_for(len(steps)), **style)
    log_if_positive(ax, "y")
    legend(ax)
    return ax


def plot_worker_returns(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """What exploring costs: each worker's or arm's training return against its last epsilon.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    trials = _explorers(sweep)
    ax = axes(ax, "Return of each worker", "epsilon", "mean training return")
    for trial, style in by_score(sweep, trials, ax):
        last = trial.results[-1]
        if arms := arms_in(last.metrics):
            epsilons, returns = ([arm[key] for arm in arms] for key in ("epsilon", "return"))
        else:
            epsilons, returns = (values_under(last.metrics, key) for key in (EPSILONS, RETURNS))
        ax.plot(epsilons, returns, "o", ms=3 + style["lw"], **style)
    log_if_positive(ax, "x")
    legend(ax)
    return ax


def plot_arms(sweep: SweepResults, ax: Axes | None = None) -> Axes:
    """How often the best adaptive trial drew each arm, over steps. Darker is a higher epsilon.

    Args:
        sweep: What `load_sweep` returned.
        ax: Where to draw. Default: a new figure.

    Returns:
        The axes.

    Raises:
        ValueError: The sweep holds nothing of this kind.
    """
    adaptive = list(filter(_has_bandit, _explorers(sweep)))
    if not adaptive:
        raise NothingToPlot("No trial has explored with AdaptiveEpsilonGreedy.")
    trial = adaptive[0]
    arms = arms_in(trial.results[-1].metrics)
    # Under PBT, a donor may have had other arms, or none.
    history = [(result.timesteps, arms_in(result.metrics)) for result in trial.lineage()]
    history = [(step, then) for step, then in history if len(then) == len(arms)]
    order = [*range(0, len(arms), 2), *range(1, len(arms), 2)]  # plain, then persistent
    shades = np.linspace(0.85, 0.3, len(arms) // 2)
    ax = axes(ax, "Learned epsilon distribution", STEPS, "share of episodes")
    ax.stackplot(
        [step for step, _ in history],
        [[then[index]["share"] for _, then in history] for index in order],
        labels=[_label(arms[index]) for index in order],
        colors=[*colormaps["Blues"](shades), *colormaps["Oranges"](shades)],
    )
    ax.margins(0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", reverse=True)
    return ax


def fixed_epsilons(arms: Sequence[Mapping[str, float]], num_envs: int) -> dict[str, Any]:
    """Turns what `AdaptiveEpsilonGreedy` has learned into a fixed distribution.

    With continuous actions it keeps only the sizes of the noise, since `noise_correlation` is one
    number for all environments.

    Args:
        arms: A result's `info["exploration_arms"]`, or a sweep's `best_arms`.
        num_envs: The sampling environments. Each arm gets its share of them.

    Returns:
        An `exploration_config`.

    Raises:
        ConfigError: There are no arms, or no environments.
    """
    if not arms:
        raise ConfigError("arms: there are none. Only AdaptiveEpsilonGreedy has them.")
    if num_envs < 1:
        raise ConfigError(f"num_envs: must be at least 1, not {num_envs}.")
    quotas = num_envs * np.array([arm["share"] for arm in arms])
    counts = np.zeros(len(arms), int)
    for _ in range(num_envs):
        counts[np.argmax(quotas - counts)] += 1
    chosen = [arm for arm, count in zip(arms, counts, strict=True) for _ in range(count)]
    config = {"type": "PerWorkerEpsilonGreedy", "epsilons": [arm["epsilon"] for arm in chosen]}
    if "correlation" in arms[0]:
        return config
    return config | {"hold": [round(arm["hold"]) for arm in chosen]}


def _label(arm: Mapping[str, float]) -> str:
    if arm.get("correlation"):
        return f"{arm['epsilon']:.2g}, correlation {arm['correlation']:g}"
    return f"{arm['epsilon']:.2g}, held" if arm["hold"] > 1 else f"{arm['epsilon']:.2g}"


def _has_bandit(trial: Trial) -> bool:
    return bool(arms_in(trial.results[-1].metrics))


def _explorers(sweep: SweepResults) -> list[Trial]:
    trials = [t for t in scored_trials(sweep) if any(values_under(t.results[0].metrics, EPSILONS))]
    if not trials:
        raise NothingToPlot("No trial has explored with an epsilon.")
    return trials


def _with_fixed_epsilons(sweep: SweepResults) -> list[Trial]:
    trials = [trial for trial in _explorers(sweep) if not _has_bandit(trial)]
    if not trials:
        raise NothingToPlot("No trial has explored with fixed epsilons.")
    return trials
