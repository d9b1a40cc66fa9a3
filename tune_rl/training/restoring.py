"""What a trainer must be built with anew, for a checkpoint's weights to mean what they did."""

from typing import Any

from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.fit import left_to_checkpoint, unbounded_actions
from tune_rl.checkpoint.format import Manifest
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import MISSING, look_up, merge, nest
from tune_rl.migrations import former_defaults
from tune_rl.sampling.run_spec import RunSpec


def changes_for(manifest: Manifest, given: AlgorithmConfig, run_spec: RunSpec) -> dict[str, Any]:
    """`given` is what the user asked for, and `run_spec` what was built from it."""
    changes: dict[str, Any] = {}
    if run_spec.is_adapted and not manifest["config"]["adapt_env"]:
        changes["adapt_env"] = False
    former_size = former_defaults(given.algorithm).get("buffer_size", MISSING)
    was_default = manifest["config"].get("buffer_size") == former_size
    if was_default and given["buffer_size"] == given.defaults()["buffer_size"]:
        changes["buffer_size"] = former_size  # or rows of its replay would be lost
    by_policy = left_to_checkpoint(manifest, given)
    unbounded = unbounded_actions(manifest) if run_spec.is_clipped else None
    differs = any(
        look_up(run_spec.config.for_policy(policy_id).to_dict(), key) != value
        for policy_id, saved in by_policy.items()
        for key, value in saved.items()
    )
    if unbounded:  # from before the bounds under a `ClipAction` were used
        changes["multiagent"] = {"policies": {DEFAULT_POLICY_ID: {"action_space": unbounded}}}
    if not (changes or differs):
        return {}
    if not given.multiagent.policies:
        return changes | nest(by_policy.get(DEFAULT_POLICY_ID, {}))
    multiagent = given.multiagent.to_dict()
    for policy_id, saved in by_policy.items():
        spec = multiagent["policies"][policy_id]
        spec["config"] = merge(spec["config"], nest(saved))
    return changes | {"multiagent": multiagent}
