"""Gives new policies the weights and filters of a checkpoint, and nothing of its progress."""

from collections.abc import Mapping
from pathlib import Path

from tune_rl.checkpoint.fit import check_fit
from tune_rl.checkpoint.format import Manifest, read_arrays
from tune_rl.errors import CheckpointError
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy


def start_policies(folder: Path, manifest: Manifest, policies: Mapping[str, Policy]) -> None:
    """From the checkpoint's first seed. Raises `CheckpointError` if a policy does not fit."""
    files = manifest["runs"][0]["policies"]
    for key, policy in policies.items():
        if not isinstance(policy, LearningPolicy):
            continue
        if key not in files:
            raise CheckpointError(f"{folder} has no policy {key!r}, only {list(files)}.")
        state = read_arrays(folder, manifest, files[key])
        what = f"Policy {key!r} in {folder} ({manifest['algorithm']})"
        check_fit(what, manifest["policies"][key], state, policy)
        policy.start_from(state)
