"""What the command prints about a checked, a finished and a confirmed sweep."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import rich.table
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from tune_rl.config.dicts import look_up
from tune_rl.records.history import Sweep
from tune_rl.records.values import number
from tune_rl.sweep.file.settings import SweepSettings

_LEADERBOARD_ROWS = 10


@dataclass
class Table:
    """A table for rich. Columns that do not fit go into another table below, none is cut."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = list(zip(self.header, *self.rows, strict=True))
        widths = [max(map(len, "\n".join(column).splitlines())) + 2 for column in columns]
        parts = [[0]]
        for index in range(1, len(columns)):
            if sum(widths[i] for i in parts[-1]) + widths[index] > options.max_width:
                parts.append([0])
            parts[-1].append(index)
        for part in parts:
            table = rich.table.Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
            )
            for index in part:
                table.add_column(Text(self.header[index]), overflow="fold")
            for row in self.rows:  # as Text, so that brackets in a value are not read as markup
                table.add_row(*(Text(row[index]) for index in part))
            if part is not parts[0]:
                yield ""
            yield table


Lines = Iterator[str | Table]


def leaderboard(summary: Mapping[str, Any], settings: SweepSettings, record: Sweep) -> Lines:
    trials, best, metric = summary["trials"], summary["best"], summary["metric"]
    counts = Counter(trial["status"] for trial in trials)
    counts["not started"] = settings.total_trials - len(trials)
    yield f"{summary['name']}: " + ", ".join(f"{n} {status}" for status, n in counts.items() if n)
    shown = {metric: "metric_value", "score": "score"}
    if rows := [
        [
            trial["id"],
            trial["status"],
            f"{trial['timesteps_total']:,}",
            *(number(trial[key]) for key in shown.values()),
            *(number(look_up(trial["config"], key)) for key in settings.ranges),
        ]
        for trial in trials[:_LEADERBOARD_ROWS]
    ]:
        yield ""
        yield Table(["trial", "status", "steps", *shown, *_short_names(settings.ranges)], rows)
        yield ""
    failed: dict[str, list[str]] = {}
    for trial in trials:
        if trial["status"] == "failed":
            failed.setdefault(trial["error"], []).append(trial["id"])
    for cause, ids in list(failed.items())[:_LEADERBOARD_ROWS]:
        yield f"{ids[0]}{f' and {len(ids) - 1} more' if ids[1:] else ''} failed: {cause}"
        if place := record.trials[ids[0]].raised_at:
            yield place
    if best:
        yield f"Best: {best['id']}, with {metric} {number(best['metric_value'])}"
        for key in settings.ranges:
            yield f"  {key}: {number(look_up(best['config'], key))}"


def confirmation(report: Mapping[str, Any]) -> Lines:
    entries, seeds = report["configs"], report["seeds"]
    yield (
        f"{report['metric']} after {report['timesteps']:,} steps, on {len(seeds)} seeds that the "
        f"search never used ({seeds[0]} to {seeds[-1]})\n"
    )
    yield Table(
        ["config", "in search", "IQM", "95% interval", "P(beats default)", "verdict"],
        [
            [
                entry["id"],
                number(entry["search_value"]),
                number(entry["iqm"]),
                " to ".join(map(number, entry["interval"])),
                number(entry["probability_of_beating_default"]),
                "best" if rank == 0 else "tied with best" if entry["tied_with_best"] else "worse",
            ]
            for rank, entry in enumerate(entries)
        ],
    )
    for entry in entries:
        if errors := entry["errors"]:
            yield f"{entry['id']}: {len(errors)} runs failed and count as the worst: {errors[0]}"
    if len(seeds) < 10:
        yield "With fewer than 10 seeds, intervals are too narrow more often than they claim."


def preview(checked: Mapping[str, Any]) -> Lines:
    settings = SweepSettings.parse(checked["settings"])
    yield f"{settings.name}: {settings.algorithm} on {settings.env}, seed {settings.seed}"
    yield f"Trials: {checked['total_trials']:,}, of up to {settings.timesteps:,} steps each"
    scheduler: list[str] = [settings.scheduler.type]
    scheduler += [f"{key} {value}" for key, value in settings.scheduler.options.items()]
    if checked["rungs"]:
        scheduler.append("rungs at " + " and ".join(f"{rung:,}" for rung in checked["rungs"]))
    yield f"Search: {settings.searcher}, for the {settings.mode} of {settings.metric}"
    yield f"Scheduler: {', '.join(scheduler)}"
    cpus, gpus = (
        sum(bundle.get(kind, 0) for bundle in checked["bundles"]) for kind in ("CPU", "GPU")
    )
    at_once = min(int(checked["cpus"] / cpus + 0.01), settings.max_concurrent_trials or math.inf)
    yield (
        f"Resources: {cpus:.3g} CPU{f' and {gpus:g} GPU' if gpus else ''} a trial; "
        f"{at_once} at a time on this machine's {checked['cpus']} cores"
    )
    for key, value in sorted(settings.config.items()):
        yield f"Fixed: {key} = {value}"
    for key, span in settings.ranges.items():
        yield f"Searched: {key}: {span}"
    yield from _sample_trials(checked, settings)


def _sample_trials(checked: Mapping[str, Any], settings: SweepSettings) -> Lines:
    trials = {f"t{index:03d}": trial for index, trial in enumerate(checked["trials"])}
    if settings.ranges:
        yield "\nExamples of trials" if settings.searcher != "random" else "\nThe first trials"
        yield Table(
            ["trial", *_short_names(settings.ranges)],
            [[name, *map(number, trial["values"].values())] for name, trial in trials.items()],
        )
    for name, trial in trials.items():
        if trial["error"]:
            yield f"{name} would fail: {trial['error']}"
    valid = [(name, trial) for name, trial in trials.items() if not trial["error"]][:4]
    steps = [f"{step:,}" for step in checked["steps"]]
    yield "\nLearning rate, by step"
    yield Table(["trial", *steps], [[name, *map(number, trial["lr"])] for name, trial in valid])
    if any(trial["epsilon"] for _, trial in valid):
        yield "\nEpsilon over the environments, by step"
        rows = [
            [name, *(" to ".join(dict.fromkeys(map(number, ends))) for ends in trial["epsilon"])]
            for name, trial in valid
        ]
        yield Table(["trial", *steps], rows)


def _short_names(keys: Iterable[str]) -> list[str]:
    """Column headers: the last part of each dotted key, and more of it where those clash."""
    paths = [key.split(".") for key in keys]
    last_names = Counter(path[-1] for path in paths)
    kept = [path[-1 if last_names[path[-1]] == 1 else -2 :] for path in paths]
    return ["\n".join(re.sub(r"(?<=\w{4})_", "_\n", name) for name in path) for path in kept]
