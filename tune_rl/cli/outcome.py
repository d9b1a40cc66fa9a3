"""What the command prints when a sweep, or the training of one config, has ended."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl.checkpoint.folders import is_checkpoint
from tune_rl.cli.tables import Lines, short_names
from tune_rl.config.dicts import flatten, look_up
from tune_rl.records.effects import effects_table
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.reader import JournalReader
from tune_rl.records.standings import by_config, competing, config_order, has_value
from tune_rl.records.values import number, redact
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings, Task
from tune_rl.sweep.folder import BEST, BEST_CONFIG, saved_plan
from tune_rl.sweep.table import Table

_LEADERBOARD_ROWS = 10
_RUNS_SHOWN = 12


def lines(summary: Mapping[str, Any], folder: Path) -> Lines:
    plan, trials = saved_plan(folder.expanduser()), summary["trials"]
    settings = plan.settings
    journal = JournalReader(folder.expanduser(), keep_metrics=False)
    if trials:
        journal.refresh()
    yield from _leaderboard(summary, plan, journal.sweep)
    unstarted = len(trials) < settings.total_trials and not (settings.budget or settings.is_auto)
    cut_off = unstarted or any(trial["status"] == "interrupted" for trial in trials)
    if (cut_off or not trials) and not journal.sweep.recommendation:
        yield f"The time budget ran out. Go on with: {_command('resume', folder)}"
    if any(trial["status"] == "failed" for trial in trials):
        yield f"Tracebacks are in {folder / 'journal.jsonl'}"
    if not (found := summary["recommendation"]):
        return
    if summary["explanation"]:
        yield from (textwrap.fill(summary["explanation"], 100), "")
    elif summary["best"] and settings.total_trials > 1:
        yield f"To learn which schedule and keys matter: {_command('explain', folder)}"
    if journal.sweep.recommendation or not summary["best"]:
        yield from advice(found, folder)
        return
    yield from (textwrap.fill(found["text"], 100), _files(folder))
    if settings.total_trials > 1:
        yield f"Test it on new seeds with: {_command('confirm', folder)}"
    elif is_checkpoint((folder / BEST).expanduser()):
        yield f"Next: {_command('export', folder / BEST, '--out', 'policy.onnx')}"


def explanation(summary: Mapping[str, Any], folder: Path) -> Lines:
    journal = JournalReader(folder.expanduser(), keep_metrics=False)
    journal.refresh()
    found = journal.sweep.explanation
    assert found
    columns, rows = effects_table(found)
    yield f"Changes to config {found.config}, in {summary['metric']}. Positive is better.\n"
    yield from (Table(columns, [list(map(number, row)) for row in rows]), "")
    yield textwrap.fill(summary["explanation"], 100)
    if journal.sweep.trials[summary["best"]["id"]].role.config_name != found.config:
        yield from ("", *advice(summary["recommendation"], folder))
    else:
        yield f"Next: {_command('confirm' if found.proposals else 'report', folder)}"


def advice(found: Mapping[str, Any], folder: Path) -> Lines:
    text, _, next_command = found["text"].partition("\n")
    yield textwrap.fill(text, 100)
    for key, value in flatten(found["config"]).items():
        yield f"  {key}: {value:.4g}" if isinstance(value, float) else f"  {key}: {value}"
    yield from (_files(folder), next_command or f"Go on with: {_command('resume', folder)}")


def _files(folder: Path) -> str:
    policy = (
        f", and a trained policy {folder / BEST}" if (folder / BEST).expanduser().exists() else ""
    )
    return f"Its config is {folder / BEST_CONFIG}{policy}"


def _command(*words: object) -> str:
    return shlex.join(["tune-rl", *map(str, words)])


def _leaderboard(summary: Mapping[str, Any], plan: Plan, record: Sweep) -> Lines:
    settings = plan.settings
    trials, best, metric = summary["trials"], summary["best"], summary["metric"]
    counts = Counter(trial["status"] for trial in trials)
    if not (settings.is_auto or settings.budget):
        counts["not started"] = max(settings.total_trials - len(trials), 0)
    yield f"{summary['name']}: " + ", ".join(f"{n} {status}" for status, n in counts.items() if n)
    if record.chooses_length:
        yield from _by_length(summary, record)
    elif record.recommendation:
        yield from _by_config(summary, plan, record)
    else:
        yield from _by_trial(summary, settings)
    failed: dict[str, list[str]] = {}
    for trial in trials:
        if trial["status"] == "failed":
            failed.setdefault(trial["error"], []).append(trial["id"])
    for cause, ids in list(failed.items())[:_LEADERBOARD_ROWS]:
        yield f"{ids[0]}{f' and {len(ids) - 1} more' if ids[1:] else ''} failed: {cause}"
        if place := record.trials[ids[0]].raised_at:
            yield place
    if best and not record.recommendation:
        yield f"Best: {best['id']}, with {metric} {number(best['metric_value'])}"
        for key in settings.ranges:
            yield f"  {key}: {number(look_up(best['config'], key))}"


def _by_trial(summary: Mapping[str, Any], settings: SweepSettings) -> Lines:
    shown = {summary["metric"]: "metric_value", "score": "score"}
    if rows := [
        [
            trial["id"],
            trial["status"],
            f"{trial['timesteps_total']:,}",
            *(number(trial[key]) for key in shown.values()),
            *(number(look_up(trial["config"], key)) for key in settings.ranges),
        ]
        for trial in summary["trials"][:_LEADERBOARD_ROWS]
    ]:
        yield from (
            "",
            Table(["trial", "status", "steps", *shown, *short_names(settings.ranges)], rows),
            "",
        )


def _by_length(summary: Mapping[str, Any], record: Sweep) -> Lines:
    yield f"{summary['steps_spent']:,} steps spent, evaluation included"
    runs = sorted(competing(record), key=lambda run: -run.timesteps)[:_LEADERBOARD_ROWS]
    rows = [
        [
            run.id,
            run.role.algorithm or "",
            run.role.move or ("fine-tuned" if run.role.values.get("start_from") else ""),
            f"{run.timesteps:,}",
            number(run.last(record.metric)),
        ]
        for run in runs
    ]
    yield from ("", Table(["run", "algorithm", "move", "steps", record.metric], rows), "")


def _by_config(summary: Mapping[str, Any], plan: Plan, record: Sweep) -> Lines:
    """Each config's finished runs, with a column for each task, in the order of their repeats."""
    yield f"{summary['steps_spent']:,} steps spent, evaluation included"
    finished = by_config(t for t in competing(record) if has_value(t, record.metric))
    labels = [_task_label(task, plan.settings.env) for task in plan.tasks]
    headers = [f"{record.metric} on {label}" for label in labels]
    if len(labels) == 1:
        headers = [f"{record.metric} of each run"]

    def cell(runs: list[Trial], task: int) -> str:
        own = sorted((run for run in runs if run.role.task == task), key=lambda t: t.role.repeat)
        return "  ".join(number(run.last(record.metric)) for run in own[:_RUNS_SHOWN])

    rows = [
        [name, runs[0].role.algorithm or "", *(cell(runs, task) for task in range(len(labels)))]
        for name in config_order(record)[:_LEADERBOARD_ROWS]
        if (runs := finished.get(name))
    ]
    if rows:
        yield from ("", Table(["config", "algorithm", *headers], rows), "")


def _task_label(task: Task, sweep_env: str) -> str:
    own = flatten(redact(task.env_config))
    return "\n".join([task.env or sweep_env, *(f"{key}: {number(own[key])}" for key in own)])
