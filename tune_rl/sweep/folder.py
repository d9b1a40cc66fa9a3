"""A sweep's folder: who may write to it, whether it is whole, and what it holds at the end."""

import os
import shutil
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from tune_rl._ray.jobs import is_in_job_cache
from tune_rl._ray.trials import open_storage
from tune_rl.checkpoint.folders import (
    check_intact,
    copy_checkpoint,
    find_checkpoint,
    write_without_replay,
    written_atomically,
)
from tune_rl.errors import (
    CheckpointError,
    ConfigError,
    ConfigWarning,
    DamagedCheckpointError,
    StorageError,
)
from tune_rl.records.checkpoints import best_checkpoint, shipped_checkpoint
from tune_rl.records.files import (
    FORMAT_VERSION,
    START,
    SUMMARY_FILE,
    SWEEP_FILE,
    read_saved,
    start_path,
    write_json,
)
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import JournalReader
from tune_rl.records.results import Checkpoint, checkpoint_number
from tune_rl.records.summary import recommendation, write_summary
from tune_rl.records.values import redact
from tune_rl.search.adapters.trial_source import tune_checkpoint
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.settings import SweepSettings, errors_in
from tune_rl.sweep.replays import drop_unneeded_replays

TRIALS, LOCK_FILE = "trials", ".lock"
BEST, EARLIER_BEST = "best", "earlier_best"
BEST_CONFIG = "best_config.json"


@dataclass
class SweepFolder:
    path: Path
    plan: Plan
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    extensions: dict[str, int] = field(default_factory=dict)  # trial id -> steps to extend it to
    request: dict[str, Any] | None = None  # the stage after the search that has yet to end

    def __post_init__(self) -> None:
        locations = {name: self._start_location(name) for name in self.plan.starting_algorithms}
        self.plan = replace(self.plan, start_locations=locations)

    def _start_location(self, algorithm: str) -> str:
        if not self.settings.storage:
            return str(start_path(self.path, algorithm))
        uri = urlsplit(self.settings.storage)  # whose query may name an endpoint
        return uri._replace(
            path=start_path(Path(uri.path, self.storage[1]), algorithm).as_posix()
        ).geturl()

    @classmethod
    @contextmanager
    def claim(cls, out: str | os.PathLike[str], plan: Plan) -> Iterator[Self]:
        """Locks a folder for a new sweep. It holds one only after `save`."""
        if "://" in str(out):
            raise ConfigError("out: must be a local folder. For a URI, use the `storage` key.")
        for key, place in (("out", out), ("storage", plan.settings.storage)):
            if place and is_in_job_cache(place):
                raise ConfigError(
                    f"{key}: {place} lies in Ray's copy of the job's working directory, which Ray "
                    "deletes when it needs room. Give an absolute path."
                )
        path = Path(out).expanduser().resolve()
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"Cannot make the folder {out}: {error.strerror}.") from None
        with _locked(path):
            own = (SWEEP_FILE, JOURNAL_FILE, SUMMARY_FILE, TRIALS, BEST, BEST_CONFIG)
            for name in (*own, START) if plan.start else own:
                if (path / name).exists():
                    raise ConfigError(
                        f"{out} already holds a sweep's files ({name}). Choose another folder, "
                        f"or go on with: tune-rl resume {out}"
                    )
            yield cls(path, plan)

    @classmethod
    @contextmanager
    def open(
        cls, folder: str | os.PathLike[str], imports: Sequence[str | os.PathLike[str]] = ()
    ) -> Iterator[Self]:
        """Locks the folder of an existing sweep, and works from where that was started.

        `imports` are the new places of its Python files.
        """
        path = Path(folder).expanduser().resolve()
        read_saved(path)  # so that no lock file is left in a folder that holds no sweep
        with _locked(path):
            saved = read_saved(path)
            plan = saved_plan(path).with_moved(imports)
            with plan.in_workdir():
                yield cls(path, plan, saved["id"], saved["extensions"], saved["request"])

    @property
    def settings(self) -> SweepSettings:
        return self.plan.settings

    @property
    def is_saved(self) -> bool:
        return (self.path / SWEEP_FILE).exists()

    def save(self) -> None:
        plan = self.plan.to_dict()
        plan["settings"]["tracking"] = redact(self.settings.tracking)
        saved = {"format": FORMAT_VERSION, "id": self.id, "extensions": self.extensions}
        write_json(self.path / SWEEP_FILE, saved | {"request": self.request} | plan)

    @property
    def storage(self) -> tuple[str, str]:
        """Tune's `storage_path` and `name`. Other sweeps may use the same remote storage."""
        if self.settings.storage:
            return self.settings.storage, f"tune-rl-{self.id}"
        return str(self.path), TRIALS

    def check_storage(self) -> None:
        if self.settings.storage:
            try:
                filesystem, path = open_storage(self.settings.storage)
                filesystem.create_dir(f"{path}/{self.storage[1]}")
            except (ValueError, OSError, ImportError) as error:
                raise ConfigError(f"storage: cannot use {self.storage[0]!r}: {error}") from None

    def read(self, keep_metrics: bool = False) -> Sweep:
        """What has been done so far. Refuses a journal that has lost some of it."""
        journal = self.path / JOURNAL_FILE
        sweep = Sweep(self.path)
        if journal.exists():
            reader = JournalReader(self.path, keep_metrics)
            reader.refresh()
            sweep = reader.sweep
        lost = not sweep.id and (self.path / SUMMARY_FILE).exists()
        for checkpoint in (self.path / TRIALS).glob("*/checkpoint_*"):
            trial = sweep.trials.get(checkpoint.parent.name)
            if not trial:
                lost |= checkpoint_number(checkpoint.name) >= 0
                continue
            # A kill can come between a trial's save and the line that records it.
            recorded = max(map(checkpoint_number, trial.saved), default=-1)
            lost |= checkpoint_number(checkpoint.name) > recorded + 1
        if lost:
            raise ConfigError(
                f"{journal} is missing or cut short: the folder holds work that it does not "
                "record. Restore it from a copy, or run the sweep again in another folder."
            )
        return sweep

    def write_outcome(self) -> dict[str, Any]:
        """Writes best/, best_config.json and summary.json, and returns the summary."""
        sweep = self.read()
        self.write_best(sweep)
        if not self.request:
            drop_unneeded_replays(sweep, self.storage)
        return write_summary(sweep)

    def write_best(self, sweep: Sweep) -> None:
        if advice := recommendation(sweep):
            write_json(self.path / BEST_CONFIG, advice["config"])
            winner, start = sweep.trials[advice["trial"]], sweep.starting_policy
            if start and shipped_checkpoint(sweep, winner) is start:
                self._copy_start(start)
            else:
                self._copy_best(sweep, winner)

    def _copy_start(self, start: Checkpoint) -> None:
        try:
            if not self._best_is(start):
                copy_checkpoint(start.location, self.path / BEST)
        except CheckpointError as error:
            raise StorageError(str(error)) from None

    def _copy_best(self, sweep: Sweep, trial: Trial) -> None:
        """Copies the trial's best checkpoint to best/; or if that is damaged, its next best."""
        while (saved := best_checkpoint(sweep, trial)) and not self._best_is(saved):
            try:
                return self._copy(saved)
            except (DamagedCheckpointError, FileNotFoundError) as error:
                del trial.saved[saved.location]
                other = best_checkpoint(sweep, trial)
                outcome = (
                    f"holds trial {trial.id} at {other.result.timesteps:,} steps instead"
                    if other
                    else f"cannot hold trial {trial.id}, which has no other checkpoint"
                )
                if not other and self._best_is_of_another(trial):
                    shutil.rmtree(self.path / EARLIER_BEST, ignore_errors=True)
                    (self.path / BEST).rename(self.path / EARLIER_BEST)
                    outcome += f". The earlier winner is now in {EARLIER_BEST}/"
                warnings.warn(f"{error} {BEST}/ {outcome}.", ConfigWarning, stacklevel=2)
            except (CheckpointError, OSError) as error:
                raise StorageError(str(error)) from None
        return None

    def _best_is(self, saved: Checkpoint) -> bool:
        return self._best_time() == saved.result.value("time_total_s")

    def _best_is_of_another(self, trial: Trial) -> bool:
        times = [result.value("time_total_s") for result in trial.results]
        return self._best_time() not in (None, *times)

    def _best_time(self) -> float | None:
        """The time in training of best/, if that is whole. It identifies a checkpoint."""
        try:
            seconds: float | None = check_intact(self.path / BEST)["counters"].get("time_total_s")
        except CheckpointError:
            return None
        return seconds

    def _copy(self, saved: Checkpoint) -> None:
        checkpoint = tune_checkpoint(saved, open_storage(self.storage[0])[0])
        with (
            checkpoint.as_directory() as local,
            written_atomically(self.path / BEST, overwrite=True) as draft,
        ):
            # A user's function saves in a format of its own. Its code is not imported to ask.
            may_be_function = ":" in self.settings.algorithms[0]
            if may_be_function and not any(Path(local).glob("run0-policy*.safetensors")):
                shutil.copytree(local, draft, dirs_exist_ok=True)
            else:
                write_without_replay(find_checkpoint(local), draft)


def saved_plan(folder: Path) -> Plan:
    saved = read_saved(folder)
    with errors_in(folder / SWEEP_FILE):
        return Plan.from_dict(saved)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path / LOCK_FILE, timeout=0)  # the system frees it if the process is killed
    try:
        lock.acquire()
    except Timeout:
        raise ConfigError(f"{path} is in use by another tune-rl process.") from None
    except OSError as error:
        raise ConfigError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
