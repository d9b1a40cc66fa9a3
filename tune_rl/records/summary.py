"""A sweep's recommendation, as everything that reports reads it, and summary.json."""

import math
import time
from itertools import pairwise
from statistics import fmean
from typing import Any

from tune_rl.config.dicts import flatten, to_json
from tune_rl.records import checks
from tune_rl.records.checkpoints import (
    best_checkpoint,
    best_policy,
    checkpoint_metric,
    key_of,
    shipped_checkpoint,
)
from tune_rl.records.constraints import excess, in_words, outcomes
from tune_rl.records.effects import Explanation
from tune_rl.records.files import SUMMARY_FILE, SWEEP_FILE, read_saved, write_json
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.recommendation import Recommendation
from tune_rl.records.results import Result
from tune_rl.records.roles import HALVING
from tune_rl.records.scores import Scores
from tune_rl.records.standings import (
    best_trial,
    by_config,
    competing,
    has_value,
    ranking,
)
from tune_rl.records.values import counted, number, redact, value_in

FORMAT_VERSION = 1

_SEARCH_KEYS = ("algorithm", "seed", "final_evaluation", "evaluation_schedule", "min_iter_time_s")


def recommendation(sweep: Sweep) -> dict[str, Any] | None:
    """The sweep's own; or until it has one, the config that is ahead, unconfirmed."""
    if not (found := sweep.recommendation or _leader_so_far(sweep)):
        return None
    trial = sweep.trials[found["trial"]]
    checkpoint = shipped_checkpoint(sweep, trial)
    if checkpoint and checkpoint is sweep.starting_policy:
        found = _with_start_kept(sweep, found, checkpoint.result)
    played = sweep.policy_scores.get(key_of(checkpoint)) if checkpoint else None
    text, newline, next_step = found["text"].partition("\n")
    if checkpoint and played:
        text = " ".join([text, *checks.sentences(sweep, checkpoint.result, played)])
    of_policy = {
        "timesteps": checkpoint.result.timesteps if checkpoint else trial.timesteps,
        "policy_score": played.score if played else None,
        "policy_interval": played.interval if played else None,
        "checks": checks.checks_of(checkpoint.result if checkpoint else None, played),
    }
    return {"constraints": []} | found | of_policy | {"text": text + newline + next_step}


def _with_start_kept(sweep: Sweep, found: dict[str, Any], start: Result) -> dict[str, Any]:
    """A search for a config still says what it has found about those."""
    text, newline, next_step = found["text"].partition("\n")
    kept = "No run has beaten the starting policy, so best/ holds that."
    if not sweep.chooses_length:
        return found | {"text": f"{text} {kept}{newline}{next_step}"}
    is_feasible = not excess(sweep.constraints, [start.metrics])
    return found | {
        "score": start.value(checkpoint_metric(sweep.metric)),
        "constraints": outcomes(sweep.constraints, [start.metrics]),
        "verdict": "unconfirmed" if is_feasible else "infeasible",
        "text": f"{kept} {in_words(sweep.constraints, [start.metrics])}".strip()
        + newline
        + next_step,
    }


def policy_so_far(sweep: Sweep) -> Recommendation | None:
    """The best policy of a search that chooses its run length."""
    if not (checkpoint := best_policy(sweep)):
        return None
    result, metric = checkpoint.result, checkpoint_metric(sweep.metric)
    trial = sweep.trials[result.trial_id]
    config = {key: value for key, value in trial.config.items() if key not in _SEARCH_KEYS}
    algorithm, score = (
        trial.role.algorithm,
        result.value(metric) if result.measures(metric) else math.nan,
    )
    text = f"{trial.name} leads at {result.timesteps:,} steps, with {metric} {number(score)}."
    found = Recommendation(trial.id, algorithm, config, score, text=text)
    found.constraints = outcomes(sweep.constraints, [result.metrics])
    if excess(sweep.constraints, [result.metrics]):
        found.verdict = "infeasible"
    return found


def what_is_left(sweep: Sweep) -> str:
    """The steps and seconds that a running search has left, in words. Empty with no limit."""
    parts = []
    if sweep.total_timesteps:
        parts.append(f"{max(sweep.total_timesteps - sweep.steps_spent, 0):,} steps")
    if sweep.deadline:
        parts.append(f"{max(sweep.deadline - time.time(), 0):.0f} s")
    return f"{' and '.join(parts)} left" if parts and sweep.running else ""


def explanation_text(sweep: Sweep) -> str | None:
    """What `explain` has found, in a few sentences; None if it has not run."""
    best = best_trial(sweep)
    if not (best and sweep.explanation):
        return None
    return str(redact(sweep.explanation.text(best.role.config_name)))


def against_default(sweep: Sweep) -> tuple[list[str], list[list[Any]]]:
    """Column names and rows: each key that the search chose, with the pick's and default value."""
    best = best_trial(sweep)
    if not (best and best.defaults):
        return [], []
    own, default = best.in_force(), best.defaults
    keys = [key for key in best.role.values if key not in ("env", "seed")]
    rows = [[key, *(redact(value_in(each, key), key) for each in (own, default))] for key in keys]
    return ["key", "recommended", "default"], rows


def _leader_so_far(sweep: Sweep) -> dict[str, Any] | None:
    if sweep.chooses_length:
        policy = policy_so_far(sweep)
        if policy and (left := what_is_left(sweep)):
            policy.text += f" The search has {left}."
        return policy.to_dict() if policy else None
    trial = next(iter(ranking(sweep)), None)
    if not trial or trial.status == "failed" or not math.isfinite(trial.last(sweep.metric)):
        return None
    configs = by_config(competing(sweep))
    name = trial.role.config_name
    runs = [run for run in configs[name] if has_value(run, sweep.metric)] or [trial]
    score = fmean(run.last(sweep.metric) for run in runs)
    result = f"{sweep.metric} {number(score)} over {counted(len(runs), 'run')}"
    if trial.status != "finished":
        text = f"No trial has finished. {trial.name} is ahead so far, with {result}."
    elif len(configs) == 1:
        text = f"{trial.name} has {result}."
    else:
        text = f"{trial.name} is ahead, with {result}."
        text += " That is flattered by being the best of noisy runs."
    config = config_with_history(trial)
    algorithm = config.get("algorithm") or trial.role.algorithm or _algorithm(sweep)
    config = {k: v for k, v in config.items() if k not in ("algorithm", "final_evaluation")}
    found = Recommendation(trial.id, algorithm, config, score, text=text)
    if sweep.constraints and (measures := Scores(sweep).measures(runs)):
        found.constraints = outcomes(sweep.constraints, measures)
        found.text += f" {in_words(sweep.constraints, measures)}"
        if excess(sweep.constraints, measures):
            found.verdict = "infeasible"
    return found.to_dict()


def _algorithm(sweep: Sweep) -> str | None:
    has_file = (sweep.folder / SWEEP_FILE).exists()
    return read_saved(sweep.folder)["settings"]["algorithm"] if has_file else None


def config_with_history(trial: Trial) -> dict[str, Any]:
    """The trial's first config, with each later change along its donors in `config_schedule`."""
    if trial.role.stage in HALVING:  # whose latest config holds for all its steps
        return trial.config
    history = trial.config_history()
    schedule = []
    for (_, earlier), (step, later) in pairwise(history):
        before = flatten(earlier)
        changed = {k: v for k, v in flatten(later).items() if k not in before or v != before[k]}
        schedule.append([step, changed])
    return history[0][1] | ({"config_schedule": schedule} if schedule else {})


def summarize(sweep: Sweep) -> dict[str, Any]:
    """The content of summary.json. Trials are in the order of `ranking`."""
    best = best_trial(sweep)
    found = sweep.explanation or Explanation("", [])
    return {
        "format": FORMAT_VERSION,
        "name": sweep.name,
        "metric": sweep.metric,
        "mode": sweep.mode,
        "best": _entry(sweep, best) if best else None,
        "recommendation": redact(recommendation(sweep)),
        "explanation": explanation_text(sweep),
        "effects": redact([effect.to_summary() for effect in found.effects]),
        "speed_effects": redact([effect.to_summary() for effect in found.speed_effects]),
        "responses": redact([response.to_summary() for response in found.responses]),
        "steps_spent": sweep.steps_spent,
        "trials": [_entry(sweep, trial) for trial in ranking(sweep)],
    }


def write_summary(sweep: Sweep) -> dict[str, Any]:
    """Replaces the folder's summary.json in one step."""
    summary: dict[str, Any] = to_json(summarize(sweep), allow_nan=False)
    write_json(sweep.folder / SUMMARY_FILE, summary)
    return summary


def _entry(sweep: Sweep, trial: Trial) -> dict[str, Any]:
    checkpoint = best_checkpoint(sweep, trial)
    return {
        "id": trial.id,
        "status": trial.status,
        "stop_reason": trial.stop_reason,
        "error": trial.cause,
        # A Trainable that reports no score is scored by the sweep's metric.
        "score": trial.last("score" if _has_score(trial) else sweep.metric),
        "metric_value": trial.last(sweep.metric),
        "timesteps_total": trial.timesteps,
        "config": redact(trial.config),
        "checkpoint": checkpoint.location if checkpoint else None,
    }


def _has_score(trial: Trial) -> bool:
    return any("score" in result.metrics for result in trial.results)
