"""A sweep in W&B: a group with one run for each trial, and a summary run."""

import contextlib
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import wandb

from tune_rl.errors import ConfigError
from tune_rl.records.comparison import comparison
from tune_rl.records.history import Sweep, Trial
from tune_rl.records.values import redact
from tune_rl.tracking import description
from tune_rl.tracking.files import write_pictures, write_sweep_documents
from tune_rl.tracking.keys import digest, legal_key
from tune_rl.tracking.settings import WandbSettings
from tune_rl.tracking.tracker import COUNT_KEY, STEP_KEY, Files, Held, Row, Watch, explain
from tune_rl.tracking.wandb.uploads import Uploads, kept_folder

DEFAULT_PROJECT = "tune-rl"
TRIAL_JOB, SUMMARY_JOB = "trial", "summary"
CONFIRMATION_TABLE = "confirmed_configs"
PICTURES = "pictures/"  # what their keys begin with

_EXIT_CODE = {"finished": 0, "pruned": 0, "paused": 0, "failed": 1, "interrupted": 255}


def group_name(settings: WandbSettings, sweep: Sweep) -> str:
    """With part of the sweep's id, so that two sweeps of one name stay apart."""
    return settings.group or f"{_legal_name(sweep.name)}-{sweep.id[:6]}"


def run_id(sweep: Sweep, trial_id: str) -> str:
    """W&B never takes the id of a deleted run again, so such a run's replacement has another."""
    replaced = _replacement_file(sweep, trial_id)
    return replaced.read_text() if replaced.is_file() else digest(sweep.id, trial_id)


def _replacement_file(sweep: Sweep, trial_id: str) -> Path:
    return sweep.folder / "wandb" / "replaced" / digest(sweep.id, trial_id)


def can_go_online(verify: bool = False) -> bool:
    """Whether W&B's mode allows it and there is a key. Only a first call can `verify` the key."""
    if wandb.setup().settings.mode in ("offline", "dryrun", "disabled"):
        return False
    # `login` says no whenever the user has a run of their own open.
    return wandb.run is not None or wandb.login(prompt=False, verify=verify)


class WandbTracker:
    """Keeps exactly one run for each trial.

    Online, a run that is opened again is resumed. Offline W&B cannot resume, so the run's folder is
    written anew from the journal.
    """

    def __init__(self, settings: WandbSettings, folder: Path, watch: Watch) -> None:
        self._settings = settings
        self._watch = watch
        self._folder = folder
        self._project = settings.project or DEFAULT_PROJECT
        self._runs: dict[str, Any] = {}  # the open ones, by trial id
        self._artifacts: dict[str, list[Any]] = {}  # of each open run
        self._uploads = Uploads(settings, self.ping)
        self._url: str | None = None

    def check(self, sweep_name: str) -> None:
        _refuse_if_disabled()
        if can_go_online(verify=True) and self._settings.entity:
            self._try_entity()

    def ping(self) -> None:
        if not self._offline:
            self._expect_answer()
            wandb.Api()  # which has the server verify the key
            self._expect_answer()

    def connect(self, sweep: Sweep) -> dict[str, str]:
        _refuse_if_disabled()
        self._offline = self._settings.offline or not can_go_online()
        if self._offline and not self._settings.offline and not hasattr(self, "_sweep"):
            why = "has no key" if wandb.setup().settings.mode == "online" else "is in offline mode"
            self._watch.notify(f"W&B {why}, so its runs go to {self._folder / 'wandb'}")
        is_first, self._sweep = not hasattr(self, "_sweep"), sweep
        self._group = group_name(self._settings, sweep)
        # W&B cannot be asked cheaply, or offline at all, so the seals are kept beside the runs.
        server = "offline" if self._offline else digest(wandb.setup().settings.base_url)
        self._seals = self._folder / "wandb" / "seals" / server
        # An offline run names its files by their whole paths, so a move spoils it.
        home = str(self._folder) if self._offline else ""
        settings = self._settings
        self._place = digest(settings.entity, self._project, self._group, settings.tags, home)
        self._seals.mkdir(parents=True, exist_ok=True)
        seals = dict.fromkeys(self._runs, "") | self._uploads.seals
        for trial_id in ("", *sweep.trials):
            if is_first:
                self._replace_if_deleted(trial_id)
            name = run_id(sweep, trial_id)
            is_there = not self._offline or self._offline_folder(name)
            if is_there and (self._seals / name).is_file():
                place_then, _, seal = (self._seals / name).read_text().partition(" ")
                seals[trial_id] = seal if place_then == self._place else ""
        return seals

    def open(self, trial: Trial) -> Held:
        config = redact(trial.initial_config | {"tune_rl": description.place(trial)})
        run = self._init(trial.id, description.run_name(trial), TRIAL_JOB, config)
        run.define_metric(STEP_KEY, hidden=True)
        run.define_metric("*", step_metric=STEP_KEY)
        run.summary.update({"trial_id": trial.id, "status": "running"})
        if self._offline:
            return Held()
        return Held(int(run.summary.get(STEP_KEY, 0)), int(run.summary.get(COUNT_KEY, 0)))

    def erase(self, trial: Trial) -> bool:
        if self._offline:
            self.open(trial)
        return self._offline

    def log(self, trial: Trial, rows: list[Row]) -> None:
        for row in rows:
            self._runs[trial.id].log(row.values)

    def attach(self, trial: Trial, files: Files) -> None:
        run = self._runs[trial.id]
        kept = kept_folder(run)
        shutil.copytree(files.folder, kept, dirs_exist_ok=True)
        name = f"{_legal_name(self._group)}-{_legal_name(trial.id)}"
        self._log_documents(trial.id, f"{name}-config", kept)
        for path in dict.fromkeys(files.checkpoints.values()):
            checkpoint = wandb.Artifact(f"{name}-checkpoint", "model")
            copy = kept / path.relative_to(files.folder)
            checkpoint.add_dir(str(copy), policy="immutable", skip_cache=True)
            aliases = [alias for alias, other in files.checkpoints.items() if other == path]
            self._log_artifact(trial.id, checkpoint, aliases)
        if files.gif:
            run.summary["best_policy"] = wandb.Video(str(kept / files.gif.name), format="gif")

    def close(self, trial: Trial, is_best: bool, seal: str) -> None:
        run = self._runs[trial.id]
        run.name = description.run_name(trial, is_best)
        others = [tag for tag in run.tags or () if tag not in (*_EXIT_CODE, "best")]
        run.tags = [*others, trial.status, "best"] if is_best else [*others, trial.status]
        summary = description.outcome(trial, is_best)
        if trial.results:
            summary[legal_key(self._sweep.metric)] = trial.last(self._sweep.metric)
        run.summary.update(summary)
        self._finish(trial.id, trial.status, seal)

    def show_leader(self, text: str, score: float) -> None:
        """The sweep has no run of its own until it ends."""

    def conclude(self, seal: str) -> None:
        sweep = self._sweep
        config = {"metric": sweep.metric, "mode": sweep.mode, "versions": sweep.versions}
        run = self._init("", f"{sweep.name} summary", SUMMARY_JOB, config)
        tables = {"leaderboard": description.leaderboard(sweep)}
        if confirmation := comparison(sweep):
            tables[CONFIRMATION_TABLE] = description.confirmation_table(confirmation)
        tables |= description.answer_tables(sweep)
        (kept := kept_folder(run)).mkdir(exist_ok=True)
        self._watch.expect(None)
        paths = write_pictures(sweep, kept)
        pictures = {f"{PICTURES}{name}": wandb.Image(str(path)) for name, path in paths.items()}
        self._expect_answer()
        run.log({name: _table(*table) for name, table in tables.items()} | pictures)
        write_sweep_documents(sweep, kept)
        self._log_documents("", f"{_legal_name(self._group)}-summary", kept)
        best, facts = description.winner(sweep), description.conclusion(sweep)
        run.summary.update(
            {
                legal_key(f"best_{sweep.metric}"): None,
                **description.headline(sweep),
                **facts,
                "trials": len(sweep.trials),
                "best_trial": best and best.id,
                "best_run_id": best and run_id(sweep, best.id),
                "best_config": description.best_config(sweep),
            }
        )
        self._url = None if self._offline else run.url
        self._finish("", facts["status"], seal)

    def settle(self, wait: bool) -> dict[str, str]:
        return self._uploads.settle(wait)

    def where(self) -> str:
        if not self._offline:
            return f"W&B: {redact(self._url) or f'group {self._group} of project {self._project}'}"
        folder = shlex.quote(str(self._folder))
        upload = f"wandb sync {folder}/wandb/offline-run-*"
        return f"W&B runs are offline. To upload them: wandb login && {upload}"

    def _expect_answer(self) -> None:
        self._watch.expect(self._settings.patience)

    def _try_entity(self) -> None:
        """Only a write shows that the key may log there, so an empty run is made and deleted."""
        self._expect_answer()
        place = {"entity": self._settings.entity, "project": self._project}
        try:
            run = wandb.Api().create_run(**place)
        except Exception as error:
            where = "entity {entity!r}, project {project!r}".format(**place)
            raise ConfigError(f"it refuses a run in {where}: {explain(error)}") from None
        with contextlib.suppress(wandb.Error):
            run.delete()

    def _init(self, trial_id: str, name: str, job: str, config: dict[str, Any]) -> Any:
        if trial_id in self._runs:  # left open by a failure, or to be erased
            self._finish(trial_id, "interrupted", "")
        self._uploads.make_room(trial_id)
        self._replace_if_deleted(trial_id)
        key = run_id(self._sweep, trial_id)
        if self._offline:
            (self._seals / key).unlink(missing_ok=True)
        if self._offline and (old := self._offline_folder(key)):
            shutil.rmtree(old)
        settings = wandb.Settings(
            console="off",  # one process has many runs, and its output belongs to none of them
            silent=True,
            disable_git=True,
            disable_code=True,
            symlink=False,
            # These would describe the driver, not the trial, and cost time in every run.
            x_disable_meta=True,
            x_disable_stats=True,
            x_disable_machine_info=True,
            x_save_requirements=False,
            x_file_transfer_retry_max=2,  # the feed tries again later
            init_timeout=self._settings.patience,
            finish_timeout=self._settings.transfer_time(),
            finish_timeout_raises=True,
        )
        self._artifacts[trial_id] = []
        self._expect_answer()
        run = self._runs[trial_id] = wandb.init(
            id=key,
            name=name,
            project=self._project,
            entity=self._settings.entity,
            group=self._group,
            job_type=job,
            tags=redact(self._settings.tags) or None,
            config=config,
            allow_val_change=True,
            dir=self._folder,
            mode="offline" if self._offline else "online",
            resume=None if self._offline else "allow",
            reinit="create_new",
            settings=settings,
        )
        (self._seals / key).write_text(f"{self._place} ")  # it exists, and is not whole
        return run

    def _replace_if_deleted(self, trial_id: str) -> None:
        """Gives a new id to a run that has been made on the server, and is no longer there."""
        seal = self._seals / (key := run_id(self._sweep, trial_id))
        if self._offline or not (seal.is_file() and seal.read_text().startswith(self._place)):
            return
        self._expect_answer()
        try:
            wandb.Api().run("/".join(filter(None, [self._settings.entity, self._project, key])))
        except (wandb.errors.CommError, ValueError) as error:
            if "Could not find run" not in str(error):
                raise
            replaced = _replacement_file(self._sweep, trial_id)
            replaced.parent.mkdir(exist_ok=True)
            replaced.write_text(digest(key))

    def _log_documents(self, trial_id: str, name: str, folder: Path) -> None:
        documents = wandb.Artifact(name, "config")
        for path in sorted(folder.glob("*.*")):
            documents.add_file(str(path), policy="immutable", skip_cache=True)
        self._log_artifact(trial_id, documents, None)

    def _log_artifact(self, trial_id: str, artifact: Any, aliases: list[str] | None) -> None:
        self._expect_answer()
        self._artifacts[trial_id].append(
            self._runs[trial_id].log_artifact(artifact, aliases=aliases)
        )

    def _offline_folder(self, key: str) -> Path | None:
        return next(self._folder.glob(f"wandb/offline-run-*-{key}"), None)

    def _finish(self, trial_id: str, status: str, seal: str) -> None:
        run, artifacts = self._runs.pop(trial_id), self._artifacts.pop(trial_id)
        path = self._seals / run_id(self._sweep, trial_id)

        def store_seal() -> None:
            path.write_text(f"{self._place} {seal}")

        if self._offline:
            self._watch.expect(self._settings.transfer_time())
            run.finish(exit_code=_EXIT_CODE[status])
            store_seal()
        else:
            self._uploads.start(trial_id, run, artifacts, _EXIT_CODE[status], seal, store_seal)


def _refuse_if_disabled() -> None:
    if wandb.setup().settings.mode == "disabled":
        raise ConfigError("WANDB_MODE is 'disabled'. Unset it, or leave this tracker out")


def _legal_name(name: str) -> str:
    """What a group, an artifact and a report's filter all accept."""
    legal = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    return name if legal == name and len(name) <= 50 else f"{legal[:43]}-{digest(name)[:6]}"


def _table(columns: list[str], rows: list[list[Any]]) -> Any:
    """A W&B table takes one type a column, so all but the columns of numbers become text."""
    numeric = [
        all(cell is None or type(cell) in (int, float) for cell in column)
        for column in zip(*rows, strict=True)
    ]
    data = [
        [
            cell if is_numeric or cell is None else description.text(cell)
            for cell, is_numeric in zip(row, numeric, strict=True)
        ]
        for row in rows
    ]
    return wandb.Table(columns=[*columns], data=data)
