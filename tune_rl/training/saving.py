"""A trainer's runs into a checkpoint folder, and back."""

import functools
import itertools
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ray import tune

import tune_rl
from tune_rl.checkpoint.fit import check_fit
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import (
    Arrays,
    load_manifest,
    read_arrays,
    read_verified,
    replay_files,
    write_arrays,
    write_manifest,
)
from tune_rl.checkpoint.loading import describe_policy
from tune_rl.checkpoint.starting import start_policies
from tune_rl.config.data import config_with_data
from tune_rl.config.dicts import to_json
from tune_rl.errors import CheckpointError
from tune_rl.sampling.episodes import FinishedEpisode
from tune_rl.training.replica import Replica


def save_runs(folder: Path, runs: list[Replica], counters: dict[str, Any]) -> None:
    checksums: dict[str, str] = {}

    def write(name: str, arrays: Arrays) -> str:
        file = f"{name}.safetensors"
        checksums[file] = write_arrays(folder / file, arrays)
        return file

    entries = []
    for index, run in enumerate(runs):
        policies = run.workers.local.policies
        # Files are numbered because a policy id may hold any character.
        numbers = {key: number for number, key in enumerate(policies)}
        states = {
            key: write(f"run{index}-policy{numbers[key]}", policy.get_state())
            for key, policy in policies.items()
        }
        replay: dict[str, list[str]] = {}
        for piece in run.optimizer.replay_to_save():
            for key, rows in piece.items():
                files = replay.setdefault(key, [])
                files.append(write(f"run{index}-replay{numbers[key]}-{len(files)}", rows))
        smoothing = run.optimizer.config.metrics_num_episodes_for_smoothing
        entries.append(
            {
                "seed": run.workers.seed,
                "policies": states,
                "replay": replay,
                "counters": run.optimizer.get_counters(),
                "recent_episodes": run.recent_episodes[-smoothing:],
                "evaluation_episodes": run.evaluation_episodes,
            }
        )
    workers = runs[0].workers
    manifest = {
        "tune_rl_version": tune_rl.__version__,
        "algorithm": workers.local.config.algorithm,
        **config_with_data(workers.local.config.to_dict()),
        "counters": counters,
        "policies": {key: describe_policy(each) for key, each in workers.local.policies.items()},
        "trained_policies": workers.run_spec.trained,
        "agents": workers.run_spec.agents,
        "runs": entries,
        "files": checksums,
    }
    write_manifest(folder, to_json(manifest))


def restore_runs(folder: Path, runs: list[Replica]) -> dict[str, Any]:
    """Returns the trainer's counters. Every file is checked before anything changes."""
    manifest = load_manifest(folder)
    if len(manifest["runs"]) < len(runs):
        raise CheckpointError(
            f"{folder} holds {len(manifest['runs'])} seeds, but num_seeds is {len(runs)}."
        )
    loaded = []
    for run, entry in zip(runs, manifest["runs"], strict=False):
        states = {}
        for key, policy in run.workers.local.policies.items():
            if key not in entry["policies"]:
                saved_ids = list(entry["policies"])
                raise CheckpointError(f"{folder} has no policy {key!r}, only {saved_ids}.")
            states[key] = read_arrays(folder, manifest, entry["policies"][key])
            what = f"Policy {key!r} in {folder} ({manifest['algorithm']})"
            check_fit(what, manifest["policies"][key], states[key], policy)
        wanted = {} if run.optimizer.config.in_evaluation else replay_files(entry)
        for name in itertools.chain(*wanted.values()):
            read_verified(folder, manifest, name)
        read = functools.partial(read_arrays, folder, manifest)
        replay = {key: map(read, names) for key, names in wanted.items()}
        loaded.append((run, entry, states, replay))

    for run, entry, states, replay in loaded:
        for key, policy in run.workers.local.policies.items():
            policy.set_state(states[key])
        run.optimizer.restore(entry["counters"], replay)
        run.recent_episodes = _episodes(entry["recent_episodes"], states)
        run.evaluation_episodes = _episodes(entry["evaluation_episodes"], states)
        run.forget_evaluations()
    counters: dict[str, Any] = manifest["counters"]
    return counters


def opened_start(source: str) -> AbstractContextManager[Path]:
    """The local folder of a `start_from`, which may be a URI."""
    try:
        return opened(tune.Checkpoint(source) if "://" in source else source)
    except (OSError, ValueError) as error:
        raise CheckpointError(f"Cannot open {source}: {error}") from None


def start_runs(source: str, runs: list[Replica]) -> None:
    """A checkpoint that has never trained may hold imitated steps, which go into replay."""
    with opened_start(source) as folder:
        manifest = load_manifest(folder)
        entry, read = manifest["runs"][0], functools.partial(read_arrays, folder, manifest)
        files = {} if manifest["counters"]["timesteps_total"] else replay_files(entry)
        stored = {key: entry["counters"][key] for key in ("steps_stored", "raw_columns") if files}
        for run in runs:
            start_policies(folder, manifest, run.workers.local.policies)
            replay = {key: map(read, names) for key, names in files.items()}
            run.optimizer.restore(run.optimizer.get_counters() | stored, replay)


def _episodes(saved: list[Any], policy_ids: dict[str, Any]) -> list[FinishedEpisode]:
    episodes = [FinishedEpisode(*fields) for fields in saved]
    return [
        each._replace(agent_returns=[pair for pair in each.agent_returns if pair[0] in policy_ids])
        for each in episodes
    ]
