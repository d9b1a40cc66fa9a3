"""The runs of one or several sweeps, grouped by the values of some keys."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tune_rl.analysis.results import SweepResults, load_sweep, value_of
from tune_rl.config.dicts import covers, flatten
from tune_rl.errors import ConfigError, did_you_mean
from tune_rl.records.history import Trial
from tune_rl.records.scores import Scores

Source = SweepResults | str | os.PathLike[str]
Sources = Source | Sequence[Source]
Keys = str | Sequence[str] | None

_OWN_KEYS = ("sweep", "config", "env")  # the folder, the config's name, and the task
# They tell seeds, tasks and lengths apart, and not configs.
_NON_CONFIG_KEYS = (
    *("env", "seed", "__trial_index__", "timesteps_per_iteration"),
    *("evaluation_schedule", "final_evaluation", "lr_schedule.steps"),
)
_MAX_DEFAULT_KEYS = 6


class Run(NamedTuple):
    trial: Trial
    task: str
    seed: Hashable  # runs that share one are not independent
    score: float  # in the metric's own sign. A failed run has the worst score seen.
    has_failed: bool


@dataclass
class Group:
    values: tuple[Any, ...]  # of the keys
    runs: list[Run] = field(default_factory=list)
    unfinished: int = 0  # pruned, stopped or running

    def by_task(self) -> dict[str, list[Run]]:
        tasks = defaultdict(list)
        for run in self.runs:
            tasks[run.task].append(run)
        return dict(tasks)


class Groups:
    """Runs of `explain` are left out, since they vary many keys at once."""

    def __init__(
        self, sweeps: Sources, by: Keys = None, metric: str | None = None, mode: str | None = None
    ) -> None:
        self.sweeps = _loaded(sweeps, metric, mode)
        self.metric, self.sign = self.sweeps[0].metric, 1 if self.sweeps[0].mode == "max" else -1
        self._trials = [
            (sweep, trial)
            for sweep in self.sweeps
            for trial in sweep.record.trials.values()
            if trial.role.stage != "explain"
        ]
        self._names = _folder_names(self.sweeps)
        self._tasks = {trial: task for sweep in self.sweeps for trial, task in _tasks_of(sweep)}
        self._runs = dict(self._whole_runs())
        if not self._runs:
            raise ConfigError(f"No trial has finished with a value of {self.metric}.")
        self.tasks = sorted({run.task for run in self._runs.values()})
        self.keys = self._default_keys() if by is None else self._checked(by)

    @property
    def is_normalized(self) -> bool:
        """Whether a group covers several tasks, whose scores then go onto one scale."""
        return len(self.tasks) > 1 and "env" not in self.keys

    def scaled(self, score: Any, task: str) -> Any:
        """If normalized, 0 for the task's lowest run and 1 for its highest."""
        low, high = self._score_ranges[task]
        return (score - low) / (high - low or 1) if self.is_normalized else score

    @functools.cached_property
    def _score_ranges(self) -> dict[str, tuple[float, float]]:
        by_task = Group((), list(self._runs.values())).by_task()
        scores = {task: [run.score for run in runs] for task, runs in by_task.items()}
        return {task: (min(each), max(each)) for task, each in scores.items()}

    def __iter__(self) -> Iterator[Group]:
        groups: dict[str, Group] = {}
        for sweep, trial in self._trials:
            values = tuple(self._value(sweep, trial, key) for key in self.keys)
            group = groups.setdefault(repr(values), Group(values))
            if trial in self._runs:
                group.runs.append(self._runs[trial])
            else:
                group.unfinished += 1
        return iter(groups.values())

    def _whole_runs(self) -> Iterator[tuple[Trial, Run]]:
        scores = {sweep: Scores(sweep.record, at_planned_length=True) for sweep in self.sweeps}
        worst: dict[str, float] = {}
        for sweep, trial in self._trials:
            if math.isfinite(lowest := scores[sweep].worst_on_task(trial)):
                task = self._tasks[trial]
                worst[task] = min(worst.get(task, math.inf), lowest)
        for sweep, trial in self._trials:
            task, last = self._tasks[trial], scores[sweep].last(trial)
            if trial.is_complete and task in worst:
                seed, has_failed = trial.config.get("seed"), math.isnan(last)
                score = self.sign * (worst[task] if has_failed else last)
                yield trial, Run(trial, task, trial if seed is None else seed, score, has_failed)

    def _value(self, sweep: SweepResults, trial: Trial, key: str) -> Any:
        own = self._names[sweep], trial.role.config_name, self._tasks[trial]
        value = own[_OWN_KEYS.index(key)] if key in _OWN_KEYS else value_of(trial, key)
        return _label(value) if isinstance(value, dict | list) else value

    def _default_keys(self) -> list[str]:
        """The keys in which the configs differ; if those are many, the configs' names."""
        given = (key for _, trial in self._trials for key in ("algorithm", *flatten(trial.config)))
        keys = [
            key
            for key in dict.fromkeys(given)
            if not any(covers(each, key) for each in _NON_CONFIG_KEYS) and self._varies(key)
        ]
        if len(keys) > _MAX_DEFAULT_KEYS:
            return ["sweep", "config"] if len(self.sweeps) > 1 else ["config"]
        return keys or ["sweep"]

    def _varies(self, key: str) -> bool:
        """Whether the key varies within a task. One of `env_config` may only vary between tasks."""
        by_task = defaultdict(set)
        for sweep, trial in self._trials:
            task = self._tasks[trial] if covers("env_config", key) else None
            by_task[task].add(repr(self._value(sweep, trial, key)))
        return any(len(values) > 1 for values in by_task.values())

    def _checked(self, by: str | Sequence[str]) -> list[str]:
        names = (key.strip().removeprefix("config/") for key in _split(by))
        keys = list(dict.fromkeys(filter(None, names)))
        if not keys:
            raise ConfigError("by: needs at least one key.")
        for key in keys:
            if all(self._value(sweep, trial, key) is None for sweep, trial in self._trials):
                known = {name for _, trial in self._trials for name in flatten(trial.in_force())}
                hint = did_you_mean(key, {*known, *_OWN_KEYS})
                raise ConfigError(f"by: no trial has a value for {key!r}.{hint}")
        return keys


def _split(by: str | Sequence[str]) -> Sequence[str]:
    return by.split(",") if isinstance(by, str) else by


def _loaded(sweeps: Sources, metric: str | None, mode: str | None) -> list[SweepResults]:
    by_folder = {}
    for each in [sweeps] if isinstance(sweeps, SweepResults | str | os.PathLike) else sweeps:
        if not isinstance(each, SweepResults):
            each = load_sweep(each, metric, mode)
        elif metric not in (None, each.metric) or mode not in (None, each.mode):
            each = load_sweep(each.folder, metric or each.metric, mode)
        if each.folder in by_folder:
            raise ConfigError(f"{each.folder} is given twice, so its runs would count twice.")
        by_folder[each.folder] = each
    goals = sorted({f"the {each.mode} of {each.metric}" for each in by_folder.values()})
    if not goals:
        raise ConfigError("sweeps: needs at least one.")
    if len(goals) > 1:
        raise ConfigError(f"metric: is needed, since the sweeps seek {' and '.join(goals)}.")
    return list(by_folder.values())


def _folder_names(sweeps: list[SweepResults]) -> dict[SweepResults, str]:
    """The shortest names that tell the sweeps' folders apart."""
    parent = os.path.commonpath([sweep.folder.parent for sweep in sweeps])
    return {sweep: str(sweep.folder.relative_to(parent)) for sweep in sweeps}


def _tasks_of(sweep: SweepResults) -> Iterable[tuple[Trial, str]]:
    """A task is named by its `env`, and by its `env_config` too if the sweep's tasks share one."""
    envs = {trial: str(value_of(trial, "env") or "") for trial in sweep.record.trials.values()}
    if len(set(envs.values())) >= sweep.record.tasks:
        return envs.items()
    first = {trial.role.task: trial for trial in reversed(envs)}
    settings = {task: _label(value_of(trial, "env_config")) for task, trial in first.items()}
    return [(trial, f"{env} ({settings[trial.role.task]})") for trial, env in envs.items()]


def _label(value: Any) -> str:
    if not isinstance(value, dict):
        return str(value)
    return ", ".join(f"{key}={each}" for key, each in sorted(flatten(value).items()))
