"""Trains one config, such as a sweep's winner, as a sweep of one trial."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tune_rl.config.dicts import with_values
from tune_rl.config.ranges import positive_steps
from tune_rl.config.stretching import longest_schedule, stretched
from tune_rl.errors import ConfigError
from tune_rl.records.files import SWEEP_FILE, start_path
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import JournalReader
from tune_rl.records.summary import recommendation
from tune_rl.search.space.algorithm_search import with_evaluation
from tune_rl.search.space.long_runs import LongRun
from tune_rl.search.strategy.halving import HalvingSettings, annealed
from tune_rl.sweep.file.imports import import_files
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import plan_of
from tune_rl.sweep.file.rllib_format import is_experiment_file
from tune_rl.sweep.file.runnable import typical_run_spec
from tune_rl.sweep.file.settings import errors_in
from tune_rl.sweep.file.start import is_controller
from tune_rl.sweep.file.syntax import read_data
from tune_rl.sweep.folder import BEST_CONFIG, saved_plan
from tune_rl.sweep.running import Folder, default_folder, run_sweep
from tune_rl.tracking.settings import remembered

_INHERITED = (
    *("imports", "timesteps", "metric", "mode", "constraints"),
    *("max_retries", "storage", "tracking", "baseline"),
)
_NOT_CONFIG = ("env", "algorithm", "seed", "num_seeds", "timesteps")
_FREE = "free_keys"  # those that the automatic search was left to choose
_NO_SEARCH = {"space": {}, "searcher": "random", "trials": 1}
# When the run is evaluated and for how long, both as shares of its steps.
_EVALUATIONS = (*((tenth / 10, 0.005) for tenth in range(1, 10)), (1.0, 0.05))


def train_policy(
    source: Folder,
    out: Folder | None = None,
    *,
    timesteps: int | None = None,
    seed: int | None = None,
    algorithm: str | None = None,
    env: Any = None,
    start_from: Folder | None = None,
    imports: Sequence[Folder] = (),
    address: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains a recommended config from the start, for any length.

    Args:
        source: A sweep's folder, or a config file.
        out: It becomes a sweep of one trial. Default: a new folder under `runs/`.
        timesteps: The run's length, which schedules are stretched to. Default: the source's.
        seed: Default: one that the source never used.
        algorithm: For a source that does not say.
        env: Replaces the source's environment.
        start_from: As in a sweep file. Default: what the config's own run started from.
        imports: The new places of the sweep's Python files, if they have moved.
        address: Of a Ray cluster to join.
        progress: Whether to show the runs as they go.

    Returns:
        What summary.json holds.

    Raises:
        ConfigError: The source has no config to train, or names no algorithm.
    """
    path, place = Path(source).expanduser(), contextlib.ExitStack()
    start = start_from and os.fspath(start_from)
    if start and not is_controller(start) and "://" not in start:
        start = os.path.abspath(os.path.expanduser(start))
    sweep_folder = path.parent if path.name == BEST_CONFIG else path
    if (sweep_folder / SWEEP_FILE).is_file():  # whose relative paths keep their meaning
        path, out = path.absolute(), Path(out or default_folder()).expanduser().absolute()
        imports = [os.path.abspath(name) if os.path.exists(name) else name for name in imports]
        place.enter_context(saved_plan(sweep_folder).in_workdir())
    with place:
        run = _one_run(path, timesteps, seed, algorithm, env, imports)
        run["start_from"] = start or run["config"].get("start_from") or run["start_from"]
        run["config"].pop("start_from", None)  # the new sweep keeps a copy of its own
        return run_sweep(run, out, address=address, progress=progress)


def _one_run(
    path: Path,
    timesteps: int | None,
    seed: int | None,
    algorithm: str | None,
    env: Any,
    imports: Sequence[Folder],
) -> dict[str, Any]:
    """A sweep of one trial."""
    with errors_in(path):
        sweep = _winner_of(path) if path.is_dir() else _from_file(path)
        config = dict(sweep.get("config") or {})
        used = max(config.get("seed") or 0, sweep.get("seed") or 0)
        one_run = {
            "algorithm": algorithm or sweep.get("algorithm"),
            "env": env or sweep.get("env") or config.get("env"),
            "config": {key: value for key, value in config.items() if key not in _NOT_CONFIG},
            "seed": used + 1 if seed is None else seed,
            **({"imports": list(imports)} if imports else {}),
        }
        if not one_run["algorithm"]:
            raise ConfigError("does not say which algorithm it is for. Give --algorithm.")
        plan = plan_of(
            {key: sweep[key] for key in sweep if key != _FREE} | _NO_SEARCH, one_run, path.parent
        )

    settings, config = plan.settings, plan.settings.config
    before = settings.timesteps if "timesteps" in sweep else 0
    if not (before or plan.is_function):
        before = longest_schedule(config)
    steps = positive_steps("timesteps", timesteps or before or settings.timesteps)
    if not plan.is_function:
        config = stretched(config, plan.parse(plan.typical_config), steps / (before or steps))
        if sweep.get(_FREE) is not None and steps > before:
            config = _for_longer_run(plan, config, steps, sweep[_FREE])
        config = with_evaluation(config, steps, _EVALUATIONS)
    name = f"{settings.name}-seed{settings.seed}"
    return settings.to_dict() | {"name": name, "config": config, "timesteps": steps}


def _for_longer_run(
    plan: Plan, config: dict[str, Any], steps: int, free: list[str]
) -> dict[str, Any]:
    """The config with a long run's settings, as in a search that chooses its run length."""
    if "lr_schedule.shape" in free and not config.get("lr_schedule"):
        shares = HalvingSettings().run_shares(0)
        start, scale = round(steps * (1 - shares[-1] / sum(shares))), HalvingSettings().final_scale
        config = with_values(config, annealed(start, steps, scale) | {"lr_schedule.steps": steps})
    long_run = LongRun.of(steps, typical_run_spec(plan))
    return long_run.grown(plan.settings.algorithms[0], config, free)


def _winner_of(folder: Path) -> dict[str, Any]:
    if not (folder / JOURNAL_FILE).exists():
        raise ConfigError(f"holds no sweep: it has no {JOURNAL_FILE}.")
    journal = JournalReader(folder, keep_metrics=False)
    journal.refresh()
    if not (advice := recommendation(journal.sweep)):
        raise ConfigError("has no trial with a score, and so no winner to train.")
    trials = journal.sweep.trials
    seeds = [
        (t.config.get("seed") or 0) + t.config.get("num_seeds", 1) - 1 for t in trials.values()
    ]
    sweep = {"timesteps": trials[advice["trial"]].timesteps, "seed": max(seeds)}
    config = advice["config"]
    if (folder / SWEEP_FILE).exists():
        plan = saved_plan(folder)
        if plan.has_former_defaults:
            import_files(plan.settings.imports)
            config = plan.as_begun(config, advice["algorithm"])
        saved = plan.settings.to_dict()
        sweep |= {key: saved[key] for key in _INHERITED}
        if plan.start and "start_from" in config:  # the folder may have moved
            config = config | {"start_from": str(start_path(folder.resolve(), advice["algorithm"]))}
        if plan.long_run:
            sweep["timesteps"] = config.get("lr_schedule", {}).get("steps", advice["timesteps"])
        if plan.settings.is_auto and plan.settings.space is None:
            sweep[_FREE] = list(plan.searches[advice["algorithm"]].ranges)
    if trackers := remembered(folder.resolve()):  # which, unlike sweep.json, have followed a move
        sweep["tracking"] = {"mlflow": False} | trackers
    return sweep | {"algorithm": advice["algorithm"], "config": config}


def _from_file(path: Path) -> dict[str, Any]:
    """A config by itself, or a sweep file that searches nothing."""
    data = read_data(path)
    if not isinstance(data, dict):
        raise ConfigError("must hold keys and values.")
    if data.get("space") or is_experiment_file(data):
        raise ConfigError(f"is a sweep. Run it with: tune-rl run {shlex.quote(str(path))}")
    if path.name == BEST_CONFIG and (path.parent / SWEEP_FILE).exists():
        sweep = _winner_of(path.parent)
        return sweep | {"config": saved_plan(path.parent).as_begun(data, sweep["algorithm"])}
    if "config" in data:
        return data
    return {key: data[key] for key in ("algorithm", "timesteps") if key in data} | {"config": data}
