"""Reads the folder of a `tune.run` that kept no journal, from Tune's JSON files alone."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tune_rl.checkpoint.format import load_manifest
from tune_rl.config.dicts import flatten
from tune_rl.errors import CheckpointError, ConfigError
from tune_rl.records.files import RECOMMENDATION_FILE
from tune_rl.records.history import Sweep
from tune_rl.records.reader import REMOTE_SILENCE_S, Event, sweep_from_events
from tune_rl.records.values import scalars

# Tune does not record who stopped a trial. One that ended this far short for no reason was pruned.
_PRUNED_BELOW = 0.9


def read_tune_results(folder: Path) -> Sweep:
    # A trial that failed as it was built has only the second.
    marks = [*folder.glob("*/params.json"), *folder.glob("*/error.txt")]
    folders = sorted({path.parent for path in marks})
    if not folders:
        raise ConfigError(
            f"{folder} holds no sweep: it has neither a journal.jsonl nor trial folders with "
            "Tune's params.json."
        )
    configs = [flatten(found) for each in folders if (found := _read_json(each / "params.json"))]
    keys = dict.fromkeys(key for config in configs for key in config)
    searched = [key for key in keys if len({repr(config.get(key)) for config in configs}) > 1]
    results = {each: list(_results(each)) for each in folders}
    folders.sort(key=lambda each: results[each][0].get("trial_id", "") if results[each] else "~")
    terminated = _terminated(folder)
    events = (e for each in folders for e in _events(each, results[each], searched, terminated))
    sweep = sweep_from_events(folder, events)
    sweep.name = folder.name
    longest = max(trial.timesteps for trial in sweep.trials.values())
    for trial in sweep.trials.values():
        short = trial.timesteps < _PRUNED_BELOW * longest
        if trial.status == "finished" and not trial.stop_reason and short:
            sweep.end(trial, "pruned")
    if found := _read_json(folder / RECOMMENDATION_FILE):
        sweep.recommendation, sweep.is_concluded = found["recommendation"], True
    sweep.running = any(trial.status == "running" for trial in sweep.trials.values())
    return sweep


def trainable_names(folder: Path) -> set[str]:
    """Empty if the folder is not one of Tune's."""
    return {trial["trainable_name"] for trial in _saved_trials(folder)}


def given_config(folder: Path) -> dict[str, Any] | None:
    """One trial's config as given, without the defaults that its results add."""
    return next(filter(None, map(_read_json, sorted(folder.glob("*/params.json")))), None)


def _read_json(path: Path) -> Any:
    with contextlib.suppress(OSError, ValueError):  # Tune may be writing it right now
        return json.loads(path.read_bytes())


def _results(folder: Path) -> Iterator[dict[str, Any]]:
    path = folder / "result.json"
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with contextlib.suppress(ValueError):
            yield json.loads(line)


def _saved_trials(folder: Path) -> list[dict[str, Any]]:
    states = sorted(folder.glob("experiment_state-*.json"))
    state = (_read_json(states[-1]) if states else None) or {}
    return [json.loads(trial) for trial, _ in state.get("trial_data", [])]


def _terminated(folder: Path) -> dict[str, dict[str, Any]]:
    """The `stop` dict of each, by id. A function Trainable's last result is not marked done."""
    ended = (trial for trial in _saved_trials(folder) if trial["status"] == "TERMINATED")
    return {trial["trial_id"]: trial.get("stopping_criterion") or {} for trial in ended}


def _reached(stop: dict[str, Any], result: dict[str, Any]) -> str | None:
    flat = scalars(result)
    met = (
        f"reached {key} {limit}"
        for key, limit in stop.items()
        if isinstance(limit, int | float) and float(flat.get(key, "nan")) >= limit
    )
    return next(met, None)


def _checkpoints(folder: Path) -> dict[int, Path]:
    """Our checkpoints in a trial's folder, by iteration."""
    found = {}
    for path in sorted(folder.glob("checkpoint_*")):
        with contextlib.suppress(CheckpointError):
            found[load_manifest(path)["counters"]["training_iteration"]] = path
    return found


def _events(
    folder: Path, results: list[dict[str, Any]], searched: list[str], terminated: dict[str, Any]
) -> Iterator[Event]:
    last = results[-1] if results else {}
    trial, checkpoints = last.get("trial_id", folder.name), _checkpoints(folder)
    moment = last.get("timestamp", folder.stat().st_mtime)

    def event(kind: str, **fields: Any) -> Event:
        return {"event": kind, "trial": trial, "time": moment, **fields}

    start = {"name": None, "searched": searched, "run": None}
    if not results:
        yield event("start", config=_read_json(folder / "params.json") or {}, origin=None, **start)
    for index, result in enumerate(results):
        if index == 0 or result.get("iterations_since_restore") == 1:
            # From an unknown checkpoint, the reader drops the results that are then repeated.
            origin = {"trial_id": None, "path": ""}
            yield event("start", config=result.get("config", {}), origin=origin, **start)
        yield event("result", metrics=scalars(result), time=result.get("timestamp", moment))
        if path := checkpoints.get(result.get("training_iteration", -1)):
            yield event("checkpoint", path=str(path))
    error = folder / "error.txt"
    if last.get("done") or trial in terminated:
        reason = last.get("stop_reason") or _reached(terminated.get(trial, {}), last)
        yield event("end", status="finished", reason=reason, error=None)
    elif error.is_file():
        yield event("end", status="failed", reason=None, error=error.read_text(errors="replace"))
    elif time.time() - moment > REMOTE_SILENCE_S:
        yield event("end", status="interrupted", reason=None, error=None)
