"""A checkpoint's policies, rebuilt from its manifest alone. No code that it names is imported."""

from typing import Any

from tune_rl.algorithms.actor_critic.policy import A2CPolicy, ImpalaPolicy, PPOPolicy
from tune_rl.algorithms.q_learning.policy import QPolicy
from tune_rl.algorithms.registry import config_class
from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import Manifest, load_manifest, read_arrays
from tune_rl.checkpoint.spaces import space_from_json, space_to_json
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import to_json
from tune_rl.errors import CheckpointError, did_you_mean
from tune_rl.nn.catalog import REGISTERED_MODELS
from tune_rl.policies.policy import Policy
from tune_rl.policies.random import RandomPolicy

BUILT_IN_POLICIES: dict[str | None, type[Policy]] = {
    cls.kind: cls for cls in (A2CPolicy, ImpalaPolicy, PPOPolicy, QPolicy, RandomPolicy)
}


def describe_policy(policy: Policy) -> dict[str, Any]:
    """A policy's entry in the manifest."""
    settings = policy.config.to_dict()
    architecture = {key: settings[key] for key in getattr(policy, "architecture_keys", ())}
    return {
        "kind": policy.kind,
        "observation_space": space_to_json(policy.observation_space),
        "action_space": space_to_json(policy.action_space),
        "architecture": to_json(architecture),
    }


def load_policy(path: Any, policy_id: str | None = None, run: int = 0) -> Policy:
    """The policy in a checkpoint, or in the newest of a folder of them, ready to act.

    Its `compute_single_action(obs)` takes the raw environment's observation. Of several policies,
    `policy_id` may be left out if only one was trained; `run` chooses among a trial's seeds.
    """
    with opened(path) as folder:
        manifest = load_manifest(folder)
        return build_policy(folder, manifest, policy_id or _main_policy(manifest), run)


def _main_policy(manifest: Manifest) -> str:
    candidates: list[str] = manifest["trained_policies"] or list(manifest["policies"])
    return candidates[0] if len(candidates) == 1 else DEFAULT_POLICY_ID


def build_policy(folder: Any, manifest: Manifest, policy_id: str, run: int) -> Policy:
    known = list(manifest["policies"])
    if policy_id not in known:
        raise CheckpointError(
            f"{folder} has no policy {policy_id!r}; give a policy_id from {known}."
            + did_you_mean(policy_id, known)
        )
    if not 0 <= run < len(manifest["runs"]):
        raise CheckpointError(f"{folder} has {len(manifest['runs'])} runs, and no run {run}.")
    entry = manifest["policies"][policy_id]
    if entry["kind"] not in BUILT_IN_POLICIES:
        raise CheckpointError(
            f"Policy {policy_id!r} in {folder} is a class of your own. Restore it with a trainer."
        )
    state = read_arrays(folder, manifest, manifest["runs"][run]["policies"][policy_id])
    settings = entry["architecture"]
    try:
        _adopt_model_class(settings.get("model", {}))
        config_type = config_class(entry["kind"]) if settings else AlgorithmConfig
        policy = BUILT_IN_POLICIES[entry["kind"]](
            space_from_json(entry["observation_space"]),
            space_from_json(entry["action_space"]),
            config_type.parse(settings, warn=False),
        )
        policy.set_state(state)
    except (KeyError, ValueError) as error:
        raise CheckpointError(f"Cannot load policy {policy_id!r} of {folder}: {error}") from error
    policy.set_timestep(manifest["counters"]["timesteps_total"])
    return policy


def _adopt_model_class(model: dict[str, Any]) -> None:
    """A model that was given as a class is saved by name; any registered name for it will do."""
    for model_class in REGISTERED_MODELS.values():
        if model.get("custom_model") == to_json(model_class):
            model["custom_model"] = model_class
