"""Makes a sweep of the folder that a plain `tune.run` or `Tuner` of our trainers has left."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tune_rl.algorithms.lookup import config_class
from tune_rl.config.dicts import MISSING, covers, flatten, look_up, nest
from tune_rl.config.keys import PARAMETERS
from tune_rl.envs.names import as_import_name
from tune_rl.errors import ConfigError
from tune_rl.records.files import SWEEP_FILE
from tune_rl.records.history import Sweep
from tune_rl.records.journal import JOURNAL_FILE, JournalWriter
from tune_rl.records.reader import read_journal
from tune_rl.records.tune_results import given_config, read_tune_results, trainable_names
from tune_rl.registry import algorithm_name
from tune_rl.sweep.file.code import digests
from tune_rl.sweep.file.reading import plan_of
from tune_rl.sweep.file.settings import errors_in
from tune_rl.sweep.folder import SweepFolder
from tune_rl.sweep.running import Folder

_TRIAL_KEYS = ("env", "seed", "__trial_index__")


def adopt(folder: Folder, imports: Sequence[Folder]) -> Sequence[Folder]:
    """Gives such a folder a journal and a sweep.json. Returns the `imports` that are left to use.

    Tune's own files stay as they are. Any other folder is left alone.
    """
    path = Path(folder).expanduser().resolve()
    if (path / SWEEP_FILE).exists() or not (names := trainable_names(path)):
        return imports
    has_journal = (path / JOURNAL_FILE).exists()
    with errors_in(path):
        algorithm = _algorithm(names)
        sweep = read_journal(path) if has_journal else read_tune_results(path)
        _check_whole(sweep, has_journal)
        data = _settings(sweep, algorithm) | {"imports": list(map(str, imports))}
        plan = plan_of(data, {}, Path())
    if not has_journal:
        _write_journal(sweep, algorithm)
    plan = replace(plan, workdir=os.getcwd(), code=digests(plan.settings.imports))
    SweepFolder(path, plan).save()
    return ()


def _algorithm(names: set[str]) -> str:
    try:
        [algorithm] = {algorithm_name(name.removesuffix("Trainer")) for name in names}
    except ValueError:
        raise ConfigError(
            f"its trials are of {' and '.join(sorted(names))}. Only those of one built-in trainer "
            "can be trained again from Tune's files. Run the search with `tune-rl run`."
        ) from None
    return algorithm


def _check_whole(sweep: Sweep, has_journal: bool) -> None:
    trials = sweep.trials.values()
    if not all(trial.has_ended for trial in trials):
        raise ConfigError("some of its trials have not ended. Let Tune finish them first.")
    if not any(trial.final for trial in trials):
        raise ConfigError("no trial has finished.")
    if not has_journal and any(trial.config != trial.initial_config for trial in trials):
        raise ConfigError("its scheduler changed configs, and only a JournalCallback records how.")
    # Tune's own results have every key but those that were passed in that way.
    results = read_tune_results(sweep.folder) if has_journal else sweep
    reported = next(trial.config for trial in results.trials.values() if trial.results)
    if passed := set(PARAMETERS) - set(reported):
        raise ConfigError(f"{min(passed)} came from tune.with_parameters, and was not saved.")


def _settings(sweep: Sweep, algorithm: str) -> dict[str, Any]:
    """Settings of a random search over the values that Tune tried."""
    trials = list(sweep.trials.values())
    searched = dict.fromkeys(key for trial in trials for key in trial.searched)
    keys = [key for key in searched if not any(covers(k, key) for k in searched if k != key)]

    def options(key: str) -> list[Any]:
        values = (look_up(trial.in_force(trial.initial_config), key) for trial in trials)
        return list({repr(value): value for value in values if value is not MISSING}.values())

    given = flatten(given_config(sweep.folder) or trials[0].initial_config)
    fixed = {k: v for k, v in given.items() if not any(covers(c, k) for c in (*keys, *_TRIAL_KEYS))}
    space = {key: {"choice": options(key)} for key in keys if key not in _TRIAL_KEYS}
    envs = [as_import_name(str(env)) for env in options("env")]
    return {
        "name": sweep.name,
        "algorithm": algorithm,
        "env": envs[0] if envs else None,
        "timesteps": max(trial.final.timesteps for trial in trials if trial.final),
        "searcher": "random",
        "trials": max(len(trials) // max(len(envs), 1), 1),
        "metric": sweep.metric,
        "mode": sweep.mode,
        "tracking": {"mlflow": False},
        "config": nest(fixed),
        "space": space | ({"env": {"grid": envs}} if len(envs) > 1 else {}),
    }


def _write_journal(sweep: Sweep, algorithm: str) -> None:
    """Writes it under another name first, so that a kill leaves no partial journal."""
    with tempfile.TemporaryDirectory(dir=sweep.folder) as draft:
        journal = JournalWriter(draft, sweep.name, sweep.metric, sweep.mode)
        journal.defaults("", config_class(algorithm).model_construct().to_dict())
        for trial in sweep.trials.values():
            journal.start(trial.id, trial.config, searched=trial.searched)
            saved = {each.result: Path(each.location) for each in trial.checkpoints}
            for result in trial.results:
                journal.result(trial.id, result.metrics)
                if path := saved.get(result):
                    journal.checkpoint(trial.id, draft / path.relative_to(sweep.folder))
            journal.end(trial.id, trial.status, trial.stop_reason or "", trial.error)
        journal.close()
        Path(draft, JOURNAL_FILE).replace(sweep.folder / JOURNAL_FILE)
