"""Reads a sweep back from an MLflow store and from W&B's offline files, into one shape."""

import json
import math
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from tune_rl.records.reader import read_journal
from tune_rl.tracking.settings import sqlite_uri


@dataclass
class Run:
    id: str = ""
    name: str = ""
    state: str = "RUNNING"
    group: str = ""
    params: dict = field(default_factory=dict)
    facts: dict = field(default_factory=dict)  # MLflow's tags, or W&B's summary
    series: dict = field(default_factory=lambda: defaultdict(list))  # key: [(step, value)]
    files: dict = field(default_factory=dict)  # name: local path
    tags: list = field(default_factory=list)

    @property
    def is_best(self):
        return self.facts.get("best") in (True, "true")


def by_trial(runs):
    """Runs by trial id, with the sweep's own run under "". No trial may have two."""
    found = {run.facts.get("trial_id", ""): run for run in runs}
    assert len(found) == len(runs)
    return found


def mlflow_runs(folder, uri=None):
    from mlflow import MlflowClient

    client = MlflowClient(uri or sqlite_uri(Path(folder, "mlflow.db")))
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    runs = []
    for found in client.search_runs(experiments):
        tags = {key.removeprefix("tune_rl."): value for key, value in found.data.tags.items()}
        info = found.info
        run = Run(info.run_id, info.run_name, info.status, params=found.data.params, facts=tags)
        run.group = tags.get("mlflow.parentRunId", run.id)
        for key in found.data.metrics:
            points = client.get_metric_history(run.id, key)
            points.sort(key=lambda point: (point.step, point.timestamp))
            run.series[key] = [(point.step, point.value) for point in points]
        if info.artifact_uri.startswith("file://"):
            root = Path(unquote(info.artifact_uri.removeprefix("file://")))
            run.files = {p.relative_to(root).as_posix(): p for p in root.rglob("*") if p.is_file()}
        runs.append(run)
    return by_trial(runs)


def wandb_runs(folder):
    return by_trial([_wandb_run(path) for path in Path(folder).glob("wandb/offline-*/*.wandb")])


READERS = {"mlflow": mlflow_runs, "wandb": wandb_runs}


def assert_whole(runs, folder, exact=True):
    """One ended run for each trial of the journal, with its status and exactly its results.

    A server keeps the first attempt at a replayed step. Without `exact`, it is enough that the
    results reach as far as the journal's, with no step twice.
    """
    sweep = read_journal(folder)
    assert set(runs) == {"", *sweep.trials}
    assert len({run.group for run in runs.values()}) == 1
    assert all(run.state != "RUNNING" for run in runs.values())
    for trial in sweep.trials.values():
        run = runs[trial.id]
        assert (run.facts["status"], run.facts["stop_reason"]) == (trial.status, trial.stop_reason)
        scored = [r for r in trial.results if "score" in r.metrics and trial.is_scored(r.metrics)]
        if exact:
            scores = [(result.env_steps, result.metrics["score"]) for result in scored]
            assert _comparable(run.series["score"]) == _comparable(scores)
        elif trial.results:
            steps = [step for step, _ in run.series["results_logged"]]
            assert steps == sorted(set(steps))
            assert steps[-1] >= trial.results[-1].env_steps


def _comparable(points):
    return [(step, value if math.isfinite(float(value)) else None) for step, value in points]


def _wandb_run(path):
    run = Run()
    for record in _records(path):
        kind = record.WhichOneof("record_type")
        if kind == "run":
            run.id, run.name = record.run.run_id, record.run.display_name
            run.group, run.tags = record.run.run_group, list(record.run.tags)
            run.facts["project"] = record.run.project
            run.params |= _items(record.run.config.update)
        elif kind == "summary":
            run.facts |= _items(record.summary.update)
        elif kind == "history":
            row = _items(record.history.item)
            for key, value in row.items():
                run.series[key].append((row.get("env_steps"), value))
        elif kind == "artifact":
            aliases = [alias for alias in record.artifact.aliases if alias != "latest"]
            for prefix in [f"checkpoints/{alias}/" for alias in aliases] or [""]:
                for entry in record.artifact.manifest.contents:
                    run.files[prefix + entry.path] = Path(entry.local_path)
        elif kind == "exit":
            run.state = {0: "FINISHED", 1: "FAILED", 255: "KILLED"}[record.exit.exit_code]
    return run


def _items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _records(path):
    """The file is a LevelDB log: 32 KiB blocks of chunks, each whole or part of a record."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, parts, block = path.read_bytes(), 7, b"", 32768
    while at + 7 <= len(data):
        if block - at % block < 7:
            at += block - at % block
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        parts += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(parts)
            parts = b""
