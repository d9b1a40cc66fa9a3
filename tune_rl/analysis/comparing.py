"""Groups of runs side by side, with intervals over their seeds (Agarwal et al. 2021)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from tune_rl import stats
from tune_rl.analysis.groups import Group, Groups, Keys, Run, Sources
from tune_rl.arrays import Array
from tune_rl.records.values import counted

# With fewer, an interval often misses a collapse that comes once in five seeds.
ENOUGH_SEEDS = 10
COLUMNS = (
    *("runs", "seeds", "timesteps", "mean", "low", "high", "iqm", "iqm_low", "iqm_high"),
    *("probability_of_beating_best", "is_behind_best", "note"),
)


def compare(
    sweeps: Sources, by: Keys = None, metric: str | None = None, mode: str | None = None
) -> pd.DataFrame:
    """Groups the runs of sweeps by some keys, and compares the groups' final scores.

    A run that was pruned or has not ended is left out, and one that failed counts as the worst
    score seen. If the runs cover several tasks and `env` is not in `by`, each task's scores are
    first scaled so that its lowest run has 0 and its highest 1.

    Args:
        sweeps: A folder or what `load_sweep` returned, or a list of those.
        by: Dotted config keys. `sweep` is the folder, `config` the config's name, and `env` the
            task. Default: the keys in which the configs differ.
        metric: What to compare. Default: the sweeps' own.
        mode: `max` or `min`, as for `load_sweep`.

    Returns:
        A row for each group, best first, with a column for each key and these:
        `runs`, `seeds` and `timesteps`; `mean`, with its 95% interval from `low` to `high`; `iqm`,
        the interquartile mean, from `iqm_low` to `iqm_high`; `probability_of_beating_best`, that
        one of its runs beats one of the best group's on the same task; `is_behind_best`, by a rank
        test whose 5% of error cover all pairs of groups; and a `note`, as on too few seeds.

    Raises:
        ConfigError: A key is unknown, no run has finished, or the sweeps' metrics differ.
    """
    return table_of(Groups(sweeps, by, metric, mode))


def table_of(groups: Groups) -> pd.DataFrame:
    rivals: defaultdict[str, list[Group]] = defaultdict(list)  # by task, unless normalized
    for group in groups:
        rivals[group.values[groups.keys.index("env")] if "env" in groups.keys else ""].append(group)
    pairs = sum(len(each) * (len(each) - 1) for each in rivals.values())
    level = stats.ALPHA / max(pairs, 1)  # any group might have come out best, so all pairs count
    rows = [row for task in sorted(rivals) for row in _rows(groups, rivals[task], level)]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*groups.keys, *COLUMNS])))


def seed_means(runs: Sequence[Run], values: Sequence[Any]) -> Array:
    """The runs' values, averaged over those that share a seed."""
    by_seed = defaultdict(list)
    for run, value in zip(runs, values, strict=True):
        by_seed[run.seed].append(value)
    return np.array([np.mean(each, axis=0) for each in by_seed.values()])


def _rows(groups: Groups, rivals: list[Group], level: float) -> Iterator[dict[str, Any]]:
    samples = [_Sample(groups, group) for group in rivals]
    samples.sort(key=lambda each: (not each.scores, -groups.sign * each.mean))
    best = samples[0]
    for sample in samples:
        group = sample.group
        row = dict(zip(groups.keys, group.values, strict=True))
        row |= {"runs": len(group.runs), "seeds": sample.seeds, "is_behind_best": False}
        notes = list(_notes(groups, sample))
        if sample.scores:
            row |= sample.estimates() | {"timesteps": sample.timesteps}
            own, of_best = ([groups.sign * s for s in each.by_seed] for each in (sample, best))
            row["probability_of_beating_best"] = stats.probability_of_improvement(
                *([groups.sign * s for s in each.scores] for each in (sample, best))
            )
            row["is_behind_best"] = stats.stratified_rank_test(of_best, own) <= level
            if not math.isclose(sample.timesteps, best.timesteps, rel_tol=0.1):
                notes.append("another length than the best's")
        yield row | {"note": "; ".join(notes)}


def _notes(groups: Groups, sample: "_Sample") -> Iterator[str]:
    group = sample.group
    if group.runs and not sample.scores:
        yield f"lacks {', '.join(task for task in groups.tasks if task not in group.by_task())}"
    elif group.runs and sample.seeds < ENOUGH_SEEDS:
        yield "too few seeds"
    if group.unfinished:
        yield f"{counted(group.unfinished, 'unfinished run')} left out"
    if failed := sum(run.has_failed for run in group.runs):
        yield f"{counted(failed, 'failed run')} counted as the worst"


class _Sample:
    """A group's scores, with an array for each task. It has none if it lacks a task."""

    def __init__(self, groups: Groups, group: Group) -> None:
        self.group, by_task = group, group.by_task()
        is_whole = not groups.is_normalized or len(by_task) == len(groups.tasks)
        tasks = sorted(by_task) if is_whole else []
        self.scores = [
            groups.scaled(np.array([run.score for run in by_task[task]]), task) for task in tasks
        ]
        self.by_seed = [
            seed_means(by_task[t], list(s)) for t, s in zip(tasks, self.scores, strict=True)
        ]
        self.seeds = min((len({run.seed for run in runs}) for runs in by_task.values()), default=0)
        self.mean = fmean(map(np.mean, self.scores)) if self.scores else 0.0
        steps = [run.trial.final.timesteps for run in group.runs if run.trial.final]
        self.timesteps = round(fmean(steps or [0]))

    def estimates(self) -> dict[str, float]:
        iqm = stats.interquartile_mean(np.concatenate(self.scores).tolist())
        found = {"mean": self.mean, "iqm": iqm}
        if self.seeds < 2:
            return found
        if len(self.by_seed) == 1:
            of_mean = stats.mean_interval(self.by_seed[0].tolist())
        else:
            of_mean = stats.stratified_interval(self.by_seed, stats.mean_over_tasks)
        assert of_mean
        of_iqm = stats.stratified_interval(self.by_seed, stats.iqm_over_tasks)
        # Where runs share seeds, the seeds' means have another centre than the runs.
        mean_shift = self.mean - float(stats.mean_over_tasks(self.by_seed))
        iqm_shift = iqm - float(stats.iqm_over_tasks(self.by_seed))
        found |= {"low": of_mean.low + mean_shift, "high": of_mean.high + mean_shift}
        return found | {"iqm_low": of_iqm.low + iqm_shift, "iqm_high": of_iqm.high + iqm_shift}
