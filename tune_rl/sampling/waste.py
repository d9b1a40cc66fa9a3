"""What would make a sweep spend its budget on nothing."""

import math
import time
from collections.abc import Mapping
from contextlib import closing

import numpy as np

from tune_rl.batch import Batch, concat_by_policy
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.optimizers import ReplayConfig
from tune_rl.envs.watchdog import watchdog
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Policy
from tune_rl.sampling.random_play import RandomPlayer
from tune_rl.sampling.run_spec import RunSpec
from tune_rl.sampling.seeding import seeded_globals

_FRAGMENTS, _FRAGMENT_LENGTH, _SECONDS = 60, 20, 3.0
_SMALLEST, _LARGEST = 0.01, 30.0  # root mean squares of an entry that a network copes with


def never_learns(config: AlgorithmConfig, timesteps: int) -> str | None:
    """Why a run of `timesteps` steps would end with the weights that it began with, if it would."""
    iteration = max(config.timesteps_per_iteration, 1)
    taken = math.ceil(timesteps / iteration) * iteration
    if isinstance(config, ReplayConfig) and config.learning_starts >= taken:
        return (
            f"learning_starts: no update comes before step {config.learning_starts:,}, but a run "
            f"has {timesteps:,}. Lower it, or raise timesteps."
        )
    return None


def waste_notes(run_spec: RunSpec, timesteps: int) -> list[str]:
    """Takes some random steps in the environment, and raises what they raise."""
    config = run_spec.config
    notes = [never_learns(config, timesteps)]
    if not isinstance(config, ReplayConfig) and config.train_batch_size > timesteps:
        notes.append(
            f"train_batch_size: no update comes before step {config.train_batch_size:,}, but a "
            f"run has {timesteps:,}. Lower it, or raise timesteps."
        )
    as_in_training = {"callbacks": config.callbacks, "info_keys": config.info_keys}
    with (
        watchdog(config.worker_timeout_s),
        seeded_globals(rng := new_rng(0)),
        closing(RandomPlayer(run_spec, as_in_training)) as player,
    ):
        deadline = time.monotonic() + _SECONDS
        fragments = [player.play(_FRAGMENT_LENGTH, rng)]
        while len(fragments) < _FRAGMENTS and time.monotonic() < deadline:
            fragments.append(player.play(_FRAGMENT_LENGTH, rng))
    policies, batches = player.policies, concat_by_policy([each.batches for each in fragments])
    if not (config.horizon or config.evaluation_config.horizon or run_spec.time_limit):
        lengths = {episode.length for each in fragments for episode in each.episodes}
        notes.append(_no_time_limit(lengths, sum(each.env_steps for each in fragments), batches))
    notes += [_far_from_unit_scale(config.for_policy(k), policies[k], batches[k]) for k in batches]
    return list(dict.fromkeys(note for note in notes if note))


def _no_time_limit(lengths: set[int], steps: int, batches: Mapping[str, Batch]) -> str | None:
    pays_to_last = all(
        (each["rewards"] > 0).mean() > 0.9 and not each["truncateds"].any()
        for each in batches.values()
    )
    if not lengths:
        evidence = f"no episode ended in {steps:,} random steps"
    elif len(lengths) > 1 and pays_to_last:
        evidence = "it pays for lasting longer"
    else:
        return None
    return f"env: declares no time limit, and {evidence}. If an episode can go on, set horizon."


def _far_from_unit_scale(config: AlgorithmConfig, policy: Policy, batch: Batch) -> str | None:
    """Images and bytes are scaled, or not, by their model."""
    if config.observation_filter != "NoFilter" or config.model.custom_model:
        return None
    encoder = policy.encoder
    if encoder.dtype != np.float32:
        return None
    values = batch["obs"].reshape(len(batch["obs"]), -1)[:, : encoder.size]
    sizes = np.sqrt(np.square(values, dtype=float).mean(0))
    if _SMALLEST <= sizes.max() <= _LARGEST or not sizes.any():
        return None
    return (
        f"env: observations are far from unit scale: the largest entry, {sizes.argmax()}, is about "
        f"{sizes.max():.2g}. Set observation_filter: MeanStdFilter, or search it."
    )
