"""Writes a sweep's journal: one JSON object a line, only ever appended to.

Every line has `event` and `time`. The first is `sweep`; each driver process then writes `open`,
the trials' `start`, `result`, `checkpoint`, `retry` and `end`, and `close` unless it is killed.
A search that recommends a config says so in a `recommendation`, and a `policy_score` is what a
checkpoint has earned on episodes of its own. A `start_comparison` has played one against the
starting policy. `explain` ends with an `explanation`. `defaults` has the values
of the keys that a trainer's configs leave out.
"""

import contextlib
import json
import os
import platform
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from tune_rl.config.dicts import to_json
from tune_rl.errors import ConfigError, StorageError, cannot_write
from tune_rl.records.values import redact, scalars

JOURNAL_FILE = "journal.jsonl"
FORMAT_VERSION = 3

_PACKAGES = ("tune_rl", "ray", "torch", "numba", "numpy", "gymnasium", "mlflow", "wandb")


class JournalWriter:
    """Appends to the journal in `folder`, which it starts or continues.

    After a write has failed it drops all lines, so that the journal has no gap. `check` or `close`
    then raises StorageError, once.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        name: str,
        metric: str = "score",
        mode: str = "max",
        mutates: bool = False,
    ) -> None:
        self.folder = Path(folder).resolve()
        path = self._path = self.folder / JOURNAL_FILE
        self._error: StorageError | None = None
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            continues = path.exists() and _drop_torn_line(path)
            self._file = path.open("ab")
        except OSError as error:
            raise cannot_write(path, error) from None
        if not continues:
            self._write("sweep", format=FORMAT_VERSION, id=uuid.uuid4().hex, name=name)
        self._write(
            "open",
            metric=metric,
            mode=mode,
            mutates=mutates,
            versions=package_versions(),
            driver={
                "host": platform.node(),
                "pid": os.getpid(),
                "born": psutil.Process().create_time(),
            },
        )

    def start(
        self,
        trial: str,
        config: Mapping[str, Any],
        *,
        name: str | None = None,
        searched: Iterable[str] = (),
        role: Mapping[str, Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        saved_at: Mapping[str, Any] | None = None,
    ) -> None:
        """The trial starts or goes on, from a `checkpoint` that was `saved_at` that result."""
        origin = None
        if checkpoint is not None:
            marks = ("trial_id", "training_iteration", "time_total_s")
            origin = {key: to_json((saved_at or {}).get(key)) for key in marks}
            origin["path"] = self._portable(checkpoint)
        self._write(
            "start",
            trial=trial,
            name=name,
            config=to_json(config),
            searched=list(searched),
            run=role,
            origin=origin,
        )

    def result(self, trial: str, result: Mapping[str, Any]) -> None:
        self._write("result", trial=trial, metrics=scalars(result))

    def checkpoint(self, trial: str, location: str | os.PathLike[str]) -> None:
        """The trial's state after its latest result was saved at a path or URI."""
        self._write("checkpoint", trial=trial, path=self._portable(location))

    def retry(self, trial: str, error: str) -> None:
        self._write("retry", trial=trial, error=redact(error))

    def end(self, trial: str, status: str, reason: str, error: str | None = None) -> None:
        self._write("end", trial=trial, status=status, reason=redact(reason), error=redact(error))

    def recommend(
        self, recommendation: Mapping[str, Any], ranking: Iterable[str] = (), look: int = 0
    ) -> None:
        """Records the recommendation, the configs' ranking and the number of the latest test."""
        fields = {"recommendation": to_json(recommendation), "ranking": list(ranking)}
        self._write("recommendation", **fields, look=look)

    def explain(self, explanation: Mapping[str, Any]) -> None:
        self._write("explanation", explanation=to_json(explanation))

    def limits(self, total_timesteps: int | None, deadline: float | None) -> None:
        """Records the search's limits, for progress displays. The deadline is a Unix time."""
        self._write("limits", total_timesteps=total_timesteps, deadline=deadline)

    def defaults(self, algorithm: str, config: Mapping[str, Any]) -> None:
        """Records an algorithm's default config. "" stands for trials that name no algorithm."""
        self._write("defaults", algorithm=algorithm, config=to_json(config))

    def policy_score(self, trial: str, time_total_s: float, **played: Any) -> None:
        """A `PolicyScore` and its `steps`, for the checkpoint after that long in training."""
        self._write("policy_score", trial=trial, time_total_s=time_total_s, **to_json(played))

    def start_comparison(
        self, trial: str, time_total_s: float, metrics: list[dict[str, Any]], steps: int
    ) -> None:
        """That checkpoint's metrics and the starting policy's, on the same episodes."""
        fields = {"time_total_s": time_total_s, "metrics": metrics, "steps": steps}
        self._write("start_comparison", trial=trial, **fields)

    def check(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    def close(self) -> None:
        """The driver stops. Trials that have not ended count as interrupted."""
        if self._file.closed:  # by a failed write, and the disk may have recovered since
            with contextlib.suppress(OSError):
                if _drop_torn_line(self._path):
                    with self._path.open("ab") as file:
                        file.write(_line("close"))
        else:
            with self._noting_failure():
                self._file.write(_line("close"))
                self._file.flush()
                os.fsync(self._file.fileno())
                self._file.close()
        self.check()

    def _write(self, event: str, **fields: Any) -> None:
        if not self._file.closed:
            with self._noting_failure():
                self._file.write(_line(event, **fields))
                self._file.flush()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = cannot_write(self._path, error)
            with contextlib.suppress(OSError):
                self._file.close()

    def _portable(self, location: str | os.PathLike[str]) -> str:
        """Relative to the folder where possible, so that the folder can be moved."""
        if "://" in str(location):
            return str(location)
        path = Path(location).resolve()
        inside = path.is_relative_to(self.folder)
        return (path.relative_to(self.folder) if inside else path).as_posix()


def _line(event: str, **fields: Any) -> bytes:
    line = json.dumps({"event": event, "time": time.time(), **fields}, separators=(",", ":"))
    return line.encode() + b"\n"


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions


def check_header(line: bytes, path: Path) -> int:
    """The journal's format. Refuses a file whose first line this version does not understand."""
    try:
        version = json.loads(line)["format"]
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{path} is not a sweep's journal.") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ConfigError(
            f"{path} has format {version!r}, and this tune_rl knows format {FORMAT_VERSION}. "
            "Upgrade tune_rl."
        )
    return int(version)


def _drop_torn_line(path: Path) -> bool:
    """Cuts off a last line that a crash left unfinished. Returns whether any line remains."""
    with path.open("r+b") as file:
        whole = 0
        for line in file:
            if line.endswith(b"\n"):
                if not whole:
                    check_header(line, path)
                whole += len(line)
        file.truncate(whole)
    return whole > 0
