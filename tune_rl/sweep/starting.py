"""Makes a sweep's starting policies, once and before Ray starts, and saves them in its folder."""

import contextlib
import math
import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from pyarrow.fs import copy_files

from tune_rl._ray.trials import open_storage
from tune_rl.algorithms.lookup import get_trainer
from tune_rl.batch import DEFAULT_POLICY_ID, take
from tune_rl.checkpoint.folders import written_atomically
from tune_rl.envs.names import find_named
from tune_rl.errors import CheckpointError, ConfigError, StorageError
from tune_rl.imitation.controller import labelled_steps
from tune_rl.imitation.logs import read_logs
from tune_rl.imitation.steps import Step
from tune_rl.optimizers.sync_replay import SyncReplayOptimizer
from tune_rl.records.checkpoints import policy_rank_key
from tune_rl.records.files import START, start_path
from tune_rl.records.history import Sweep
from tune_rl.sampling.evaluation import evaluation_metrics
from tune_rl.sweep.file.plan import Plan, StartingPolicy
from tune_rl.sweep.file.start import checkpoint_in, is_controller, is_imitated
from tune_rl.sweep.folder import SweepFolder
from tune_rl.training.machine import limited_threads
from tune_rl.training.trainer import Trainer

# The controller acts in the first round, and the policy in the others (Ross et al. 2011).
_ROUNDS = 5
_CONTROLLER_SHARE, _CONTROLLER_STEPS = 0.03, (3000, 20_000)  # of the sweep's steps, and the limits
_MAX_SHARE = 0.25  # in a sweep that is too small for those limits
_NUMBERS = 5e7  # of the controller's observations, at most
_ROUND_UPDATES, _UPDATES, _EPOCHS = 400, (2000, 20_000), 10


@contextlib.contextmanager
def prepared_start(folder: SweepFolder) -> Iterator[None]:
    """Gives the folder's plan its start. If the sweep is never saved, the folder stays free."""
    try:
        if folder.plan.start:
            with limited_threads(1):
                folder.plan = replace(folder.plan, start=_prepare(folder))
        yield
    finally:
        if folder.plan.start and not folder.is_saved:
            shutil.rmtree(folder.path / START, ignore_errors=True)


def _prepare(folder: SweepFolder) -> StartingPolicy:
    plan, source = folder.plan, folder.settings.start_from
    assert source
    rng, steps = np.random.default_rng(plan.settings.seed), list[Step]()
    played, spent = {}, 0
    for algorithm in plan.starting_algorithms:
        trainer = get_trainer(algorithm)(config=_config(plan, algorithm, source))
        try:
            if is_imitated(source):
                steps = _imitate(trainer, source, steps, _controller_steps(plan), rng)
            evaluator = trainer.runs[0].evaluator
            episodes = evaluator.play_for(plan.start_evaluation_steps, plan.settings.seed, 0, 0, 3)
            played[algorithm] = evaluation_metrics(episodes, trainer.optimizer.config)
            spent += evaluator.steps_taken
            _save(trainer, folder, algorithm)
        finally:
            trainer.cleanup()
    sweep = plan.with_roles(Sweep())
    best = max(played, key=lambda algorithm: policy_rank_key(sweep, played[algorithm]))
    return StartingPolicy(best, played[best], spent + (len(steps) if is_controller(source) else 0))


def _config(plan: Plan, algorithm: str, source: str) -> dict[str, Any]:
    """The config of a local trainer with the same network as the runs that start from it."""
    config = plan.start_config(algorithm)
    unused = ("algorithm", "start_from", "num_cpus_per_worker", "max_worker_restarts")
    config = {key: value for key, value in config.items() if key not in unused}
    if config.get("num_workers", plan.parse(config | {"algorithm": algorithm}).num_workers):
        config.pop("exploration_config", None)  # which may list a value for each worker
    config |= {"num_workers": 0, "num_gpus": 0, "num_seeds": 1}
    if not is_imitated(source):
        return config | {"start_from": checkpoint_in(source)}
    # Rows of one step suit any `n_step` and `gamma`.
    replay = {"n_step": 1, "store_buffer_in_checkpoints": True, "warmup_timesteps": 1}
    return config | (replay if get_trainer(algorithm).config_class.has_key("buffer_size") else {})


def _controller_steps(plan: Plan) -> int:
    (least, most), total = _CONTROLLER_STEPS, plan.expected_steps
    return int(min(max(_CONTROLLER_SHARE * total, least), most, _MAX_SHARE * total))


def _imitate(
    trainer: Trainer, source: str, steps: list[Step], count: int, rng: np.random.Generator
) -> list[Step]:
    """Returns the steps that it has learned from: `steps`, if an earlier algorithm left any."""
    from tune_rl.imitation.fitting import BATCH_SIZE, Imitation  # which imports torch

    worker = trainer.workers.local
    policy = worker.trained[DEFAULT_POLICY_ID]
    imitation = Imitation(policy, rng)
    if steps or not is_controller(source):
        steps = steps or read_logs(source, policy)
        imitation.add(steps)
    else:
        controller, steps = find_named(source, "start_from"), []
        size = math.ceil(min(count, _NUMBERS / policy.row_layout.size) / _ROUNDS)
        for number in range(_ROUNDS):
            if number:
                imitation.fit(_ROUND_UPDATES)
            new = labelled_steps(
                trainer.workers.run_spec, controller, policy, size, rng, number > 0
            )
            imitation.add(new)
            steps += new
    imitation.fit(updates := int(np.clip(_EPOCHS * len(steps) / BATCH_SIZE, *_UPDATES)))
    if isinstance(optimizer := trainer.optimizer, SyncReplayOptimizer):
        latest = take(imitation.rows, slice(-optimizer.config.buffer_size, None))
        del latest["labels"]
        if "obs" not in policy.raw_columns and policy.observation_filter:
            latest = policy.filtered(latest, ("obs", "new_obs"))
        count = len(latest["obs"])
        if rows := worker.postprocess(policy, latest):
            optimizer.store.refill([{DEFAULT_POLICY_ID: rows}], count)
            imitation.fit_separate_critic(rows, updates)
    return steps


def _save(trainer: Trainer, folder: SweepFolder, algorithm: str) -> None:
    path = start_path(folder.path, algorithm)
    try:
        with written_atomically(path) as draft:
            trainer.save_checkpoint(str(draft))
    except CheckpointError as error:
        raise StorageError(str(error)) from None
    if folder.settings.storage:  # which all nodes can read
        try:
            filesystem, target = open_storage(folder.plan.start_locations[algorithm])
            filesystem.create_dir(target)
            copy_files(str(path), target, destination_filesystem=filesystem)
        except OSError as error:
            raise ConfigError(f"storage: cannot hold the starting policy: {error}") from None
