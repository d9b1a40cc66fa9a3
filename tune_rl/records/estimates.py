"""From measurements to an estimate for each config. Everything that ranks configs goes by this.

benchmarks/landscapes/replay.py has an ablation of each step.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import covariance, fmean, median
from typing import NamedTuple

import numpy as np

from tune_rl.records.history import Trial
from tune_rl.records.roles import DEFAULT, HALVING, JUDGING, TASK_KEYS
from tune_rl.records.scores import Scores
from tune_rl.stats import score_unit

RETURNS = ("score", "score_auc", "episode_reward_mean")  # in a trainer's result, more is better


class Estimate(NamedTuple):
    """An estimate of a config's mean score on new seeds. Higher is better."""

    mean: float
    error: float
    seeds: int
    excess: float = 0.0  # over the constraints

    def leads(self, other: "Estimate", errors: float) -> bool:
        return self.mean - other.mean > errors * math.hypot(self.error, other.error)


def estimate_configs(scores: Scores, trials: Iterable[Trial]) -> dict[str, Estimate]:
    """Estimates by config name, best first. Only finished and failed trials count.

    A config with no score is left out. Those that have run every task and keep the constraints come
    first. Fewer failures, `score_auc` and the training return break ties.
    """
    complete = [trial for trial in trials if trial.is_complete]
    by_config, by_task = defaultdict(list), defaultdict(list)
    for trial in complete:
        by_config[trial.role.config_name].append(trial)
        by_task[trial.role.task].append(trial)
    on_tasks = {
        task: _on_task(scores, runs)
        for task, runs in by_task.items()
        if any(map(scores.has_score, runs))
    }
    best = {task: max(each.mean for each in found.values()) for task, found in on_tasks.items()}
    estimates, places = {}, {}
    for name, runs in by_config.items():
        if not any(map(scores.has_score, runs)):
            continue
        own = [(found[name], task) for task, found in on_tasks.items() if name in found]
        mean = fmean((each.mean - best[task]) / scores.unit(task) for each, task in own)
        error = math.hypot(*(each.error / scores.unit(task) for each, task in own)) / len(own)
        # The runs that chose a config may have kept a limit by luck, so new seeds overrule them.
        excess = scores.excess([run for run in runs if run.role.stage in JUDGING] or runs)
        estimates[name] = Estimate(mean, error, min(each.seeds for each, _ in own), excess)
        places[name] = -len(own), excess, -mean, *_tie_breaks(scores, runs)
    return {name: estimates[name] for name in sorted(places, key=places.__getitem__)}


def _tie_breaks(scores: Scores, runs: list[Trial]) -> list[float]:
    failures = sum(not scores.has_score(run) for run in runs)
    means = (sum(run.last(key) for run in runs) / len(runs) for key in RETURNS[1:])
    return [failures, *(-mean if math.isfinite(mean) else math.inf for mean in means)]


def _on_task(scores: Scores, runs: list[Trial]) -> dict[str, Estimate]:
    names = [run.role.config_name for run in runs]
    values, counts = list(map(scores.of, runs)), Counter(names)
    unit = score_unit(sorted(values))
    if scores.sweep.is_auto:
        episode_variance = _episode_variance(scores, runs)
        values = _with_late_measurements(scores, runs, counts, episode_variance, unit)
        values = _without_seed_effects(runs, values, episode_variance, unit)
    means, variance = _means_and_variance(names, values, unit)
    found = {
        name: Estimate(mean, math.sqrt(variance / counts[name]), counts[name])
        for name, mean in means.items()
    }
    # A search for the best policy judges policies, of which each run has one.
    are_policies = all(run.role.stage in HALVING for run in runs)
    return _shrunk(found, variance) if DEFAULT in found and not are_policies else found


def _means_and_variance(
    names: Sequence[str], values: Sequence[float], unit: float
) -> tuple[dict[str, float], float]:
    """Each config's mean, and the variance between seeds, pooled over the configs.

    Until configs have been repeated, seeds are taken to differ as much as configs do.
    """
    by_config = defaultdict(list)
    for name, value in zip(names, values, strict=True):
        by_config[name].append(value)
    means = {name: sum(own) / len(own) for name, own in by_config.items()}
    squares = sum((value - means[name]) ** 2 for name, value in zip(names, values, strict=True))
    return means, (squares + unit**2) / (len(values) - len(means) + 1)


def _episode_variance(scores: Scores, runs: list[Trial]) -> float:
    """The sampling variance of a final score over its episodes. 0 if unknown."""
    errors = [run.final.value("score_error") for run in runs if run.final]
    known = [error**2 for error in errors if math.isfinite(error)]
    return median(known) if known and scores.metric == "score" else 0.0


def _late_evaluations(scores: Scores, run: Trial) -> float:
    """The mean of the evaluations in the run's second half, less the last."""
    assert run.final
    end, metric = run.final.timesteps, scores.metric
    planned = min(end, run.role.steps or end)  # the last iteration may overshoot
    late = [r for r in run.results if planned / 2 <= r.timesteps < end and r.measures(metric)]
    return scores.sign * sum(r.value(metric) for r in late) / len(late) if late else math.nan


def _training_return(scores: Scores, run: Trial) -> float:
    assert run.final
    has_own_task = any(key.partition(".")[0] in TASK_KEYS for key in run.role.values)
    is_comparable = scores.metric in RETURNS and scores.sign > 0 and not has_own_task
    return run.final.value("episode_reward_mean") if is_comparable else math.nan


def _with_late_measurements(
    scores: Scores, runs: list[Trial], counts: Counter[str], episode_variance: float, unit: float
) -> list[float]:
    """Each run's last score, averaged with its late evaluations and its training return.

    Each of those is first shifted by its usual gap to the last score, and is weighted by how well
    it agrees with that over the runs. So where epsilons make training returns differ, they count
    little. They may be biased for a config, so they count less as it gets more seeds.
    """
    values = list(map(scores.of, runs))
    scored = [index for index, run in enumerate(runs) if scores.has_score(run)]
    measures = []
    for measure in (_late_evaluations, _training_return):
        measured = {index: measure(scores, runs[index]) for index in scored}
        gaps = {i: value - values[i] for i, value in measured.items() if math.isfinite(value)}
        lasts = [values[index] for index in gaps]
        others = [measured[index] for index in gaps]
        # One that does not rise with the last score tells nothing, as on a sparse task.
        if len(gaps) > 2 and max(others) > min(others) and covariance(lasts, others) > 0:
            usual = median(gaps.values())
            # An early policy can be worse by any amount, so a gap counts only up to a limit.
            gaps = {i: min(max(gap - usual, -2 * unit), 2 * unit) for i, gap in gaps.items()}
            if variance := sum(gap * gap for gap in gaps.values()) / (len(gaps) - 1):
                measures.append((gaps, variance))
    if not measures:
        return values
    # A gap's variance is the sum of its two sides'. None is taken to be surer than the last score.
    own = max(min(variance for _, variance in measures) / 2, episode_variance)
    for index in scored:
        known = [(gaps[index], own / max(v - own, own)) for gaps, v in measures if index in gaps]
        total = counts[runs[index].role.config_name] + sum(weight for _, weight in known)
        values[index] += sum(gap * weight for gap, weight in known) / total
    return values


def _without_seed_effects(
    runs: list[Trial], values: list[float], episode_variance: float, unit: float
) -> list[float]:
    """Runs on one seed are evaluated from the same starts, which may be easy or hard.

    Those effects are fitted by ridge regression, so that configs with different seeds compare.
    """
    names = [run.role.config_name for run in runs]
    if not episode_variance or len(set(names)) == len(names):
        return values
    means, variance = _means_and_variance(names, values, unit)
    configs = np.unique(names, return_inverse=True)[1]
    seeds = np.unique([run.role.repeat for run in runs], return_inverse=True)[1]
    counts = np.zeros((configs.max() + 1, seeds.max() + 1))
    np.add.at(counts, (configs, seeds), 1)
    ridge = max(variance / episode_variance - 1, 0.1)
    normal = np.diag(counts.sum(0) + ridge) - counts.T @ (counts / counts.sum(1, keepdims=True))
    residuals = [value - means[name] for name, value in zip(names, values, strict=True)]
    effects = np.linalg.solve(normal, np.bincount(seeds, residuals))
    return list((values - effects[seeds]).tolist())


def _shrunk(found: dict[str, Estimate], variance: float) -> dict[str, Estimate]:
    """The normal posterior of each config, from a prior at the default's mean.

    The prior is as wide as the better configs are ahead. So one lucky run is discounted, and a
    lead far beyond the seeds' noise is not.
    """
    default = found[DEFAULT].mean
    leads = [(each.mean - default) ** 2 for each in found.values() if each.mean > default]
    prior_variance = max(fmean(leads or [0]), variance)
    shrunk = {}
    for name, (mean, error, seeds, _) in found.items():
        share = 1 if name == DEFAULT else prior_variance / (prior_variance + error**2)
        shrunk[name] = Estimate(default + share * (mean - default), error * math.sqrt(share), seeds)
    return shrunk
