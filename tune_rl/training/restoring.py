"""What a trainer must be built with anew, for a checkpoint's weights to mean what they did."""

from typing import Any

from tune_rl import migrations
from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.fit import left_to_checkpoint
from tune_rl.checkpoint.format import Manifest
from tune_rl.checkpoint.spaces import space_from_json
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import look_up, merge, nest
from tune_rl.sampling.run_spec import RunSpec


def changes_for(manifest: Manifest, given: AlgorithmConfig, run_spec: RunSpec) -> dict[str, Any]:
    """`given` is what the user asked for, and `run_spec` what was built from it."""
    changes: dict[str, Any] = {}
    if run_spec.is_adapted and not manifest["config"]["adapt_env"]:
        changes["adapt_env"] = False
    changes |= migrations.replay_size(manifest, given)
    by_policy = left_to_checkpoint(manifest, given)
    differs = any(
        look_up(run_spec.config.for_policy(policy_id).to_dict(), key) != value
        for policy_id, saved in by_policy.items()
        for key, value in saved.items()
    )
    if run_spec.is_clipped and (saved := migrations.unbounded_actions(manifest, DEFAULT_POLICY_ID)):
        spec = {"action_space": space_from_json(saved)}
        changes["multiagent"] = {"policies": {DEFAULT_POLICY_ID: spec}}
    if not (changes or differs):
        return {}
    if not given.multiagent.policies:
        return changes | nest(by_policy.get(DEFAULT_POLICY_ID, {}))
    multiagent = given.multiagent.to_dict()
    for policy_id, saved in by_policy.items():
        spec = multiagent["policies"][policy_id]
        spec["config"] = merge(spec["config"], nest(saved))
    return changes | {"multiagent": multiagent}
