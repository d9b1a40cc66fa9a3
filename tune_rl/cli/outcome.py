"""What the command prints when a sweep, or the training of one config, has ended."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune_rl.checkpoint import is_checkpoint
from tune_rl.cli.tables import Lines, short_names
from tune_rl.config.dicts import flatten, look_up
from tune_rl.records.history import Sweep
from tune_rl.records.reader import JournalReader
from tune_rl.records.values import number
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.folder import BEST, BEST_CONFIG, saved_plan
from tune_rl.sweep.table import Table

_LEADERBOARD_ROWS = 10


def lines(summary: Mapping[str, Any], folder: Path) -> Lines:
    settings, trials = saved_plan(folder.expanduser()).settings, summary["trials"]
    journal = JournalReader(folder.expanduser(), keep_metrics=False)
    if trials:
        journal.refresh()
    yield from _leaderboard(summary, settings, journal.sweep)
    unstarted = len(trials) < settings.total_trials and not (settings.budget or settings.is_auto)
    cut_off = unstarted or any(trial["status"] == "interrupted" for trial in trials)
    if (cut_off or not trials) and not journal.sweep.recommendation:
        yield f"The time budget ran out. Go on with: {_command('resume', folder)}"
    if any(trial["status"] == "failed" for trial in trials):
        yield f"Tracebacks are in {folder / 'journal.jsonl'}"
    if advice := summary["recommendation"]:
        yield from _advice(advice, settings, folder, is_final=bool(summary["best"]))


def _advice(
    advice: Mapping[str, Any], settings: SweepSettings, folder: Path, is_final: bool
) -> Lines:
    best = folder / BEST
    files = f"Its config is {folder / BEST_CONFIG}"
    files += f", and a trained policy {best}" * best.expanduser().exists()
    if settings.is_auto or not is_final:
        text, _, next_command = advice["text"].partition("\n")
        yield textwrap.fill(text, 100)
        for key, value in flatten(advice["config"]).items():
            yield f"  {key}: {value:.4g}" if isinstance(value, float) else f"  {key}: {value}"
        yield from (files, next_command or f"Go on with: {_command('resume', folder)}")
        return
    yield files
    if settings.total_trials > 1:
        confirm = _command("confirm", folder)
        yield f"A search favours lucky runs. Test it on new seeds with: {confirm}"
    elif is_checkpoint(best.expanduser()):
        yield f"Next: {_command('export', best, '--out', 'policy.onnx')}"


def _command(*words: object) -> str:
    return shlex.join(["tune-rl", *map(str, words)])


def _leaderboard(summary: Mapping[str, Any], settings: SweepSettings, record: Sweep) -> Lines:
    trials, best, metric = summary["trials"], summary["best"], summary["metric"]
    counts = Counter(trial["status"] for trial in trials)
    if not (settings.is_auto or settings.budget):
        counts["not started"] = settings.total_trials - len(trials)
    yield f"{summary['name']}: " + ", ".join(f"{n} {status}" for status, n in counts.items() if n)
    yield from _by_config(summary, settings) if settings.is_auto else _by_trial(summary, settings)
    failed: dict[str, list[str]] = {}
    for trial in trials:
        if trial["status"] == "failed":
            failed.setdefault(trial["error"], []).append(trial["id"])
    for cause, ids in list(failed.items())[:_LEADERBOARD_ROWS]:
        yield f"{ids[0]}{f' and {len(ids) - 1} more' if ids[1:] else ''} failed: {cause}"
        if place := record.trials[ids[0]].raised_at:
            yield place
    if best and not settings.is_auto:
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


def _by_config(summary: Mapping[str, Any], settings: SweepSettings) -> Lines:
    """Each config's finished runs, seed by seed."""
    yield f"{summary['steps_spent']:,} steps spent, evaluation included"
    finished = [trial for trial in summary["trials"] if trial["status"] == "finished"]
    runs: dict[str, list[Any]] = {trial["id"].partition("-")[0]: [] for trial in finished}
    for trial in sorted(finished, key=lambda trial: (trial["config"]["seed"], trial["id"])):
        runs[trial["id"].partition("-")[0]].append(trial)
    if rows := [
        [
            name,
            trials[0]["config"].get("algorithm", settings.algorithm),
            "  ".join(number(trial["metric_value"]) for trial in trials),
        ]
        for name, trials in list(runs.items())[:_LEADERBOARD_ROWS]
    ]:
        yield from (
            "",
            Table(["config", "algorithm", f"{summary['metric']} of each run"], rows),
            "",
        )
