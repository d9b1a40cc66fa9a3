"""Which of a trial's checkpoints, or of a whole sweep's, holds the best policy."""

import math
from collections.abc import Mapping
from typing import Any

from tune_rl.records.constraints import Measures, excess
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.results import Checkpoint, episode_deviation
from tune_rl.records.roles import Role
from tune_rl.records.standings import competing, merit
from tune_rl.stats import student_quantile


def key_of(checkpoint: Checkpoint) -> tuple[str, float]:
    """Its trial and its time in training, which no other checkpoint shares."""
    return checkpoint.result.trial_id, checkpoint.result.value("time_total_s")


def checkpoint_metric(metric: str) -> str:
    """score_auc judges the run so far. The weights in a checkpoint are judged by their score."""
    return "score" if metric == "score_auc" else metric


def checkpoint_rank_key(
    sweep: Sweep,
    trial_id: str,
    config: Mapping[str, Any],
    metrics: Measures,
    steps: int,
    is_measured: bool,
) -> tuple[float, ...]:
    """Orders a trial's checkpoints, best last. One whose weights were evaluated comes first.

    Under an evaluation schedule the early scores rest on few episodes, so the latest counts. A
    search for the best policy compares across runs, and so goes by a lower bound on the score.
    The end of the last anneal is expected to be best, and goes by its mean.
    """
    beyond, metric = excess(sweep.constraints, [metrics]), checkpoint_metric(sweep.metric)
    if not is_measured:
        return False, steps
    score = merit(metrics.get(metric, math.nan), sweep.mode)
    if sweep.chooses_length:
        is_annealed = _ends_last_anneal(sweep, sweep.trials[trial_id].role, steps, metrics)
        margin = _margin(sweep, metrics) if metric == "score" and not is_annealed else 0
        return True, -beyond, score - margin, steps
    if schedule := config.get("evaluation_schedule"):
        is_full = any(step <= steps and size >= schedule[-1][1] for step, size in schedule)
        return True, is_full, -beyond, steps
    return True, -beyond, score, steps


def _ends_last_anneal(sweep: Sweep, role: Role, steps: int, metrics: Measures) -> bool:
    """A resume makes a later one, which counts once it has finished."""
    if role.stage != "anneal" or not role.is_due(steps, metrics["time_total_s"]):
        return False
    finished = (run.role for run in sweep.trials.values() if run.final)
    return not any(each.stage == "anneal" and each.round > role.round for each in finished)


def _margin(sweep: Sweep, metrics: Measures) -> float:
    """By Student's t, since early checkpoints are many and some win on two easy starts.

    Few episodes can agree by chance, so they are taken to vary at least as is usual in the sweep.
    That counts as one more degree of freedom, which gives a single episode a bound too.
    """
    deviations = sweep.episode_deviations
    usual = deviations[len(deviations) // 2] if deviations else 0.0
    episodes = float(metrics.get("score_episodes") or 1)
    error = max(episode_deviation(metrics) or 0.0, usual) / math.sqrt(episodes)
    return error * student_quantile(episodes)


def _rank_key(sweep: Sweep, checkpoint: Checkpoint) -> tuple[float, ...]:
    result = checkpoint.result
    is_measured = result.measures(checkpoint_metric(sweep.metric))
    trial, measured = sweep.trials[result.trial_id], (result.metrics, result.timesteps, is_measured)
    return checkpoint_rank_key(sweep, trial.id, trial.config, *measured)


def best_checkpoint(sweep: Sweep, trial: Trial) -> Checkpoint | None:
    return max(reversed(trial.checkpoints), key=lambda each: _rank_key(sweep, each), default=None)


def best_policy(sweep: Sweep) -> Checkpoint | None:
    """The best checkpoint of all runs, in a search that chooses its run length."""
    saved = (each for trial in competing(sweep) for each in trial.checkpoints)
    return max(saved, key=lambda each: _rank_key(sweep, each), default=None)


def policy_rank_key(sweep: Sweep, metrics: Measures) -> tuple[float, float]:
    """Orders policies by one evaluation each, best last."""
    score = merit(metrics.get(checkpoint_metric(sweep.metric), math.nan), sweep.mode)
    return -excess(sweep.constraints, [metrics]), score


def shipped_checkpoint(sweep: Sweep, winner: Trial) -> Checkpoint | None:
    """The winner's best, unless the sweep's starting policy is better.

    At a search's end the two play the same episodes. Until then, each goes by its own.
    """
    trained, start = best_checkpoint(sweep, winner), sweep.starting_policy
    if not (trained and start):
        return trained or start
    own = trained.result.metrics if trained.result.is_evaluated else {}
    own, of_start = sweep.start_comparisons.get(key_of(trained)) or (own, start.result.metrics)
    return start if policy_rank_key(sweep, of_start) > policy_rank_key(sweep, own) else trained
