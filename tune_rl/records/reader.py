"""Reads a journal into a `Sweep`. Replayed steps are removed and donors are found here alone."""

import contextlib
import functools
import json
import os
import platform
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

from tune_rl import migrations
from tune_rl.config.dicts import MISSING, look_up
from tune_rl.config.ranges import Range
from tune_rl.errors import ConfigError
from tune_rl.records.constraints import Constraint
from tune_rl.records.effects import Explanation
from tune_rl.records.files import START, SWEEP_FILE, read_saved, start_path
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE, check_header
from tune_rl.records.results import Checkpoint, Exploit, PolicyScore, Result
from tune_rl.records.roles import CHOOSING, Grouping, Role
from tune_rl.records.values import Scalar

Event = dict[str, Any]

# A driver on another machine cannot be asked whether it lives, so its silence has to tell.
REMOTE_SILENCE_S = 900
_DRIVER_EVENTS = ("policy_score", "start_comparison")  # they name a trial, and leave it as it is


def read_journal(folder: str | os.PathLike[str]) -> Sweep:
    """The sweep in `folder` as it stands, be it running, ended or killed."""
    reader = JournalReader(folder)
    reader.refresh()
    return reader.sweep


def sweep_from_events(folder: Path, events: Iterable[Event]) -> Sweep:
    """The sweep that a journal with these lines would describe."""
    reader = JournalReader(folder)
    for reader._offset, event in enumerate(events):
        reader._apply(event)
    return reader.sweep


@dataclass
class _Position:
    """What the reader must remember about a trial to place its next result."""

    reported: list[Result] = field(default_factory=list)  # with those that were gone back on
    broken: bool = False  # it stopped against its will, so its next start may repeat an old one
    unplaced: bool = False  # it was restored from a checkpoint that the journal does not know


class JournalReader:
    """Follows a journal as it grows. Each `refresh` costs only as much as the new lines.

    With `keep_metrics=False`, results hold just the few metrics that rank them, and `metrics_of`
    fetches the rest from the file.
    """

    def __init__(self, folder: str | os.PathLike[str], keep_metrics: bool = True) -> None:
        self.sweep = Sweep(Path(folder).resolve())
        self._path = self.sweep.folder / JOURNAL_FILE
        self._keep_metrics = keep_metrics
        self._offset = 0
        self._lines = 0
        self._driver: Event = {}
        self._positions: dict[str, _Position] = {}
        self._checkpoints: dict[str, Checkpoint] = {}
        self._defaults: dict[str, Event] = {}
        self._grouping = Grouping()
        self._migrate: Callable[[Event], Event] = lambda event: event

    def refresh(self) -> set[str]:
        """Brings `sweep` up to date, and returns the ids of the trials that changed."""
        if not self._path.is_file():
            raise ConfigError(f"{self.sweep.folder} holds no sweep: it has no {JOURNAL_FILE}.")
        changed = self._read_new_lines()
        while self.sweep.running and not _is_alive(driver := self._driver, self.sweep.last_time):
            changed |= self._read_new_lines()  # it may have written more before it went
            if self._driver is driver:
                changed |= self._stop_driver("the sweep's process was killed")
        return changed

    def metrics_of(self, results: Iterable[Result]) -> Iterator[dict[str, Scalar]]:
        """All the metrics of each result."""
        with self._path.open("rb") as file:
            for result in results:
                file.seek(result.offset)
                yield json.loads(file.readline())["metrics"]

    def _read_new_lines(self) -> set[str]:
        changed: set[str] = set()
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break  # still being written, or torn by a crash
                if not self._lines:
                    self._begin(check_header(line, self._path))
                try:
                    changed |= self._apply(self._migrate(json.loads(line)))
                except (ValueError, KeyError, TypeError) as error:
                    raise ConfigError(
                        f"{self._path}, line {self._lines + 1}, is damaged ({error!r}). "
                        "Repair or delete that line."
                    ) from None
                self._offset += len(line)
                self._lines += 1
        return changed

    def _begin(self, version: int) -> None:
        folder = self.sweep.folder
        saved = read_saved(folder) if (folder / SWEEP_FILE).exists() else None
        if saved:
            self.sweep.constraints = [Constraint(**each) for each in saved["constraints"]]
            self.sweep.driver_steps += saved["test_steps"]
            self.sweep.starting_policy = saved["start"] and _starting_policy(folder, saved["start"])
        if version == 1:
            self._migrate = functools.partial(migrations.journal_event, sweep=saved)
        elif saved and saved["defaults_revision"] < migrations.DEFAULTS_REVISION:
            self._migrate = functools.partial(migrations.with_former_defaults, sweep=saved)

    def _apply(self, event: Event) -> set[str]:
        sweep, changed = self.sweep, set[str]()
        match event["event"]:
            case "sweep":
                sweep.id, sweep.name, sweep.start_time = event["id"], event["name"], event["time"]
            case "open":
                changed = self._stop_driver("the sweep's process was killed")
                self._open(event)
            case "close":
                sweep.last_time = event["time"]
                changed = self._stop_driver("the sweep was interrupted")
            case "start":
                self._start(event)
                if sweep.trials[event["trial"]].role.stage != "explain":
                    sweep.is_concluded = False
            case "limits":
                sweep.total_timesteps, sweep.deadline = event["total_timesteps"], event["deadline"]
            case "defaults":
                self._defaults[event["algorithm"]] = event["config"]
            case "explanation":
                saved = migrations.journal_explanation(
                    event["explanation"], lambda name: sweep.configs[name][0].role.values
                )
                sweep.explanation = Explanation.from_dict(saved)
            case "result":
                self._result(sweep.trials[event["trial"]], event)
            case "checkpoint":
                self._checkpoint(sweep.trials[event["trial"]], event)
            case "retry":
                sweep.trials[event["trial"]].retries += 1
                self._positions[event["trial"]].broken = True
            case "recommendation":
                sweep.recommendation, sweep.ranking = event["recommendation"], event["ranking"]
                sweep.is_concluded, sweep.looks = True, max(sweep.looks, event["look"])
            case "policy_score":
                played = PolicyScore(
                    event["score"],
                    event.get("episodes"),
                    event.get("interval"),
                    event.get("checks", {}),
                )
                sweep.policy_scores[event["trial"], event["time_total_s"]] = played
                sweep.driver_steps += event["steps"]
            case "start_comparison":
                sweep.start_comparisons[event["trial"], event["time_total_s"]] = event["metrics"]
                sweep.driver_steps += event["steps"]
            case "end":
                trial = sweep.trials[event["trial"]]
                sweep.end(trial, event["status"])
                trial.stop_reason = event["reason"]
                trial.error, trial.end_time = event["error"], event["time"]
        sweep.last_time = event["time"]
        is_of_trial = "trial" in event and event["event"] not in _DRIVER_EVENTS
        return {event["trial"]} if is_of_trial else changed

    def _open(self, event: Event) -> None:
        sweep = self.sweep
        other_metric = sweep.metric != event["metric"]
        sweep.metric, sweep.mode, sweep.versions = event["metric"], event["mode"], event["versions"]
        sweep.mutates |= event["mutates"]
        for key, spelt in event.get("ranges", {}).items():
            with contextlib.suppress(ConfigError):  # Tune takes some that are empty or reversed
                sweep.ranges |= Range.from_dicts({key: spelt})
        sweep.running, self._driver = True, event["driver"]
        sweep.total_timesteps = sweep.deadline = None
        if other_metric and not self._keep_metrics:
            results = [r for position in self._positions.values() for r in position.reported]
            for result, metrics in zip(results, self.metrics_of(results), strict=True):
                result.metrics = sweep.key_metrics(metrics)

    def _stop_driver(self, reason: str) -> set[str]:
        self.sweep.running = False
        for position in self._positions.values():
            position.broken = True
        stopped = [trial for trial in self.sweep.trials.values() if trial.status == "running"]
        for trial in stopped:
            trial.status, trial.stop_reason = "interrupted", reason
            trial.end_time = self.sweep.last_time
        return {trial.id for trial in stopped}

    def _start(self, event: Event) -> None:
        trials, trial_id, config = self.sweep.trials, event["trial"], event["config"]
        if not (trial := trials.get(trial_id)):
            trial = Trial(
                id=trial_id,
                name=event["name"] or trial_id,
                start_time=event["time"],
                initial_config=config,
                config=config,
                searched=event["searched"],
                role=self._role(event),
                defaults=self._defaults.get(str(config.get("algorithm", "")), {}),
            )
            self._positions[trial_id] = _Position()
        elif trial.status == "paused":  # it goes on in a new role
            trial.role = self._role(event)
        is_news = trial_id not in trials or self.sweep.chooses_length
        if is_news and trial.role.stage in CHOOSING:
            self.sweep.recommendation, self.sweep.ranking = None, []
        position = self._positions[trial_id]
        if config != trial.config:  # otherwise share one dict, however often the trial pauses
            trial.config = config
        self.sweep.start(trial)

        source = self._source(event["origin"]) if event["origin"] else None
        trial.next_exploit = None
        position.unplaced = bool(event["origin"]) and source is None
        if source and source.trial_id != trial_id and trial.role.parent:
            trial.results = _inherited(trial, source)
            position.reported += trial.results
        elif source and source.trial_id != trial_id:
            if position.broken:
                _undo_repeated_exploit(trial, source)
            replaced = trial.results[-1] if trial.results else None
            lent = Checkpoint(self._absolute(event["origin"]["path"]), source)
            trial.next_exploit = Exploit(lent, replaced, trial.config)
            self.sweep.mutates = True
        elif not position.unplaced:
            _go_back(trial, source)
        position.broken = False

    def _role(self, start: Event) -> Role:
        """A trial that no strategy has asked for is part of a plain search."""
        if start["run"]:
            return Role.from_dict(migrations.journal_role(start["run"]))
        values = {key: look_up(start["config"], key) for key in start["searched"]}
        found = {key: value for key, value in values.items() if value is not MISSING}
        return self._grouping.role(start["trial"], found)

    def _source(self, origin: Event) -> Result | None:
        """The result after which a checkpoint was saved."""
        # Its time in training tells a result from a replay of it. That is surer than the path,
        # which Tune reuses after a restart and may report after the exploit that uses it.
        if origin["trial_id"] in self._positions:
            marks = ("training_iteration", "time_total_s")
            for result in reversed(self._positions[origin["trial_id"]].reported):
                if all(result.metrics.get(key) == origin[key] is not None for key in marks):
                    return result
        checkpoint = self._checkpoints.get(self._absolute(origin["path"]))
        return checkpoint.result if checkpoint else None

    def _result(self, trial: Trial, event: Event) -> None:
        position, line = self._positions[trial.id], (event["metrics"], event["time"], self._offset)
        result = self.sweep.record(trial, *line, position.unplaced, self._keep_metrics)
        position.reported.append(result)
        position.unplaced = False

    def _checkpoint(self, trial: Trial, event: Event) -> None:
        if trial.results:
            checkpoint = Checkpoint(self._absolute(event["path"]), trial.results[-1])
            trial.saved[checkpoint.location] = self._checkpoints[checkpoint.location] = checkpoint

    def _absolute(self, location: str) -> str:
        return location if "://" in location else str(self.sweep.folder / location)


def _starting_policy(folder: Path, start: Event) -> Checkpoint:
    """With a result at step 0, which belongs to no trial."""
    metrics = {key: value for key, value in start["metrics"].items() if value is not None}
    result = Result(START, 0.0, metrics | {"time_total_s": 0.0}, {}, 0, 0, 0, None, None)
    return Checkpoint(str(start_path(folder, start["algorithm"])), result)


def _go_back(trial: Trial, last: Result | None) -> None:
    """Makes `last` the trial's latest result."""
    if trial.results and trial.results[-1] is last:
        return
    results = []
    while last:
        results.append(last)
        last = last.previous
    trial.results = results[::-1]


def _inherited(branch: Trial, fork: Result) -> list[Result]:
    """The lineage of the checkpoint that a new trial starts from, as its own results."""
    results: list[Result] = []
    for result in fork.lineage():
        previous = results[-1] if results else None
        results.append(replace(result, trial_id=branch.id, previous=previous, exploit=None))
    return results


def _undo_repeated_exploit(trial: Trial, source: Result) -> None:
    """A trial that broke before it saved a checkpoint of its own starts from its donor's again."""
    for exploit in reversed(trial.exploits):
        if exploit.source is source and exploit.config == trial.config:
            _go_back(trial, exploit.replaced)
            return


def _is_alive(driver: Event, last_heard: float) -> bool:
    if driver["host"] != platform.node():
        return time.time() - last_heard < REMOTE_SILENCE_S
    try:
        process = psutil.Process(driver["pid"])
        # Process ids are reused. Birth times shift a little when the clock is set.
        same = abs(process.create_time() - driver["born"]) < 5
        return bool(same and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
