"""What the command prints about a checked and a confirmed sweep."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tune_rl.records.values import number, percent
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.table import Table

Lines = Iterator[str | Table]


def confirmation(report: Mapping[str, Any]) -> Lines:
    entries = report["configs"]
    yield f"{report['metric']} after {report['timesteps']:,} steps, on new seeds\n"
    yield Table(
        ["config", "seeds", "mean", "median run", "confidence"],
        [
            [
                entry["id"],
                str(len(entry["values"])),
                number(entry["score"]),
                " to ".join(map(number, entry["interval"] or ())),
                percent(entry["confidence"]),
            ]
            for entry in entries
        ],
    )
    for entry in entries:
        if errors := entry["errors"]:
            yield f"{entry['id']}: {len(errors)} runs failed and count as the worst: {errors[0]}"


def comparison(tables: Iterable[tuple[str, Any]]) -> Lines:
    """Each is a caption and a DataFrame of text."""
    for index, (caption, cells) in enumerate(tables):
        yield "\n" * bool(index) + caption + "\n"
        yield Table(list(cells.columns), cells.to_numpy().tolist())


def evaluation(found: Mapping[str, Any]) -> Lines:
    yield from _returns("Mean return", found)
    if baseline := found.get("baseline"):
        yield from _returns("The baseline's mean return", baseline)
        lead, interval = baseline["difference"], baseline["interval"]
        if not interval:
            yield f"The policy less the baseline: {lead:+.2f}, on one episode"
            return
        low, high = interval
        verdict = "The policy is better" if low > 0 else "The baseline is better"
        yield (
            f"The policy less the baseline, on the same episodes: {lead:+.2f} ({low:+.2f} to "
            f"{high:+.2f}, at {percent(baseline['confidence'])}). "
            f"{'They are tied' if low <= 0 <= high else verdict}."
        )


def _returns(opening: str, found: Mapping[str, Any]) -> Lines:
    yield (
        "{} {episode_reward_mean:.2f} over {episodes} episodes (min {episode_reward_min:.2f}, "
        "max {episode_reward_max:.2f}; mean length {episode_len_mean:.1f})".format(opening, **found)
    )
    for name, value in found["custom_metrics"].items():
        if name.endswith("_mean"):
            yield f"  mean {name.removesuffix('_mean')}: {number(value)}"


def preview(checked: Mapping[str, Any], lists_space: bool = False) -> Lines:
    settings = SweepSettings.parse(checked["settings"])
    names = ", ".join(settings.algorithms)
    yield f"{settings.name}: {names} on {settings.env}, seed {settings.seed}"
    yield from checked["forecast"]["lines"]
    limited = settings.budget or (settings.is_auto and not settings.trials)
    count = "as many as fit" if limited else f"{checked['total_trials']:,}"
    if checked["chooses_length"]:
        yield f"Trials: {len(checked['trials'])} at first. The search chooses how long each trains."
    else:
        yield f"Trials: {count}, of up to {settings.timesteps:,} steps each"
    if settings.budget:
        yield f"Budget: {settings.budget * settings.timesteps:,.0f} steps, evaluation included"
    scheduler: list[str] = [settings.scheduler.type]
    scheduler += [f"{key} {value}" for key, value in settings.scheduler.options.items()]
    if checked["rungs"]:
        scheduler.append("rungs at " + " and ".join(f"{rung:,}" for rung in checked["rungs"]))
    yield f"Search: {settings.searcher}, for the {settings.mode} of {settings.metric}"
    for name, limits in settings.constraints.items():
        yield f"Constraint: {name}: {limits.model_dump(exclude_none=True)}"
    if not settings.is_auto:
        yield f"Scheduler: {', '.join(scheduler)}"
    cpus, gpus = (
        sum(bundle.get(kind, 0) for bundle in checked["bundles"]) for kind in ("CPU", "GPU")
    )
    wanted = settings.max_concurrent_trials or checked["cpus"] / cpus  # trials may share a core
    at_once = int(min(wanted, checked["gpus"] / gpus if gpus else math.inf) + 0.01)
    machine = f"{checked['cpus']} cores"
    if gpus:
        machine += f" and {checked['gpus']} GPUs"
    yield (
        f"Resources: {cpus:.3g} CPU{f' and {gpus:g} GPU' if gpus else ''} a trial; "
        f"{at_once} at a time on this machine's {machine}"
    )
    for key, value in sorted(settings.config.items()):
        yield f"Fixed: {key} = {value}"
    if settings.space is None and not lists_space:
        yield "Searched: the algorithm's own space. To list it, add --space."
    else:
        for name, searched in checked["searched"].items():
            yield from (f"Searched for {name}: {key}: {span}" for key, span in searched.items())
    yield from _sample_trials(checked, settings)


def _sample_trials(checked: Mapping[str, Any], settings: SweepSettings) -> Lines:
    trials = {trial["id"]: trial for trial in checked["trials"]}
    for algorithm, keys in checked["searched"].items():
        own = {name: t["values"] for name, t in trials.items() if t["algorithm"] == algorithm}
        if keys:
            which = "Examples of" if settings.searcher == "optuna" else "The first"
            yield f"\n{which} trials of {algorithm}"
            rows = [[name, *(number(own[name].get(key)) for key in keys)] for name in own]
            yield Table(["trial", *short_names(keys)], rows)
    for name, trial in trials.items():
        if trial["error"]:
            yield f"{name} would fail: {trial['error']}"
    if not checked["steps"]:
        return
    valid = [(name, trial) for name, trial in trials.items() if not trial["error"]][:4]
    steps = [f"{step:,}" for step in checked["steps"]]
    yield "\nLearning rate, by step"
    yield Table(["trial", *steps], [[name, *map(number, trial["lr"])] for name, trial in valid])
    if any(trial["epsilon"] for _, trial in valid):
        yield "\nEpsilon over the environments, by step"
        rows = [
            [name, *(" to ".join(dict.fromkeys(map(number, ends))) for ends in trial["epsilon"])]
            for name, trial in valid
            if trial["epsilon"]
        ]
        yield Table(["trial", *steps], rows)


def short_names(keys: Iterable[str]) -> list[str]:
    """Column headers: the last part of each dotted key, and more of it where those clash."""
    paths = [key.split(".") for key in keys]
    last_names = Counter(path[-1] for path in paths)
    kept = [path[-1 if last_names[path[-1]] == 1 else -2 :] for path in paths]
    return ["\n".join(re.sub(r"(?<=\w{4})_", "_\n", name) for name in path) for path in kept]
