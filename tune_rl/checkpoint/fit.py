"""Whether saved weights would mean the same in another policy. Equal shapes are not enough."""

from typing import Any

from tune_rl.checkpoint.format import Arrays, Manifest
from tune_rl.checkpoint.loading import Entry, describe_policy
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import flatten
from tune_rl.errors import CheckpointError
from tune_rl.migrations import former_defaults
from tune_rl.nn.catalog import REGISTERED_MODELS
from tune_rl.policies.learning_policy import LearningPolicy
from tune_rl.policies.policy import Policy


def left_to_checkpoint(manifest: Manifest, config: AlgorithmConfig) -> dict[str, dict[str, Any]]:
    """By policy, the saved values of the open, dotted keys that give weights their meaning.

    A key is open if it is at its default, and that is `auto` or was another when it was saved.
    """
    defaults, former = flatten(config.defaults()), flatten(former_defaults(config.algorithm))
    found = {}
    for policy_id in config.multiagent.specs.keys() & manifest["policies"].keys():
        own = flatten(config.for_policy(policy_id).to_dict())
        found[policy_id] = {
            key: saved
            for key, saved in flatten(manifest["policies"][policy_id]["architecture"]).items()
            if key in former
            and own[key] == defaults[key]
            and (defaults[key] == "auto" or saved == former[key])
        }
    return found


def check_fit(what: str, entry: Entry, state: Arrays, policy: Policy) -> None:
    if isinstance(policy, LearningPolicy):
        policy = policy.fitted_to(state)
    own_entry, own_state = describe_policy(policy), policy.get_state()
    _check_equal(what, _settings(entry, policy), _settings(own_entry, policy))
    averaged = [name for name in own_state if name.startswith("average")]
    for name in (*policy.get_shared(), *averaged):  # which a policy takes over, or drops
        own_state.pop(name, None)
    if own_state:
        _check_equal(what, _spaces(entry), _spaces(own_entry))
    for name in (*own_state, *(name for name in state if name.startswith("weights/"))):
        saved, own = (each[name].shape if name in each else "absent" for each in (state, own_state))
        if saved != own:
            raise CheckpointError(
                f"{what} does not fit this trainer: {name} is {saved} there, {own} here."
            )


def _check_equal(what: str, saved: dict[str, Any], own: dict[str, Any]) -> None:
    for key in own:
        if key in saved and saved[key] != own[key]:
            advice = "" if key == "kind" else " That changes what its weights mean."
            raise CheckpointError(
                f"{what} has {key} {saved[key]!r}, but this trainer's is {own[key]!r}.{advice}"
            )


def _settings(entry: Entry, policy: Policy) -> dict[str, Any]:
    """The entry's settings that bear on `policy`, with two spellings of one thing made equal."""
    settings = {"kind": entry["kind"], **entry["architecture"]}
    if isinstance(policy, LearningPolicy) and (model := dict(settings.pop("model", {}))):
        del model["max_seq_len"], model["vf_share_layers"]  # the shapes show the second
        if model["conv_filters"] is None:
            model["conv_filters"] = policy.network.architecture.default_convolutions
        model["conv_filters"] = [f"stride {stride}" for _, _, stride in model["conv_filters"]]
        if name := model["custom_model"]:  # a registered name, or `<module.Class>`
            registered = getattr(REGISTERED_MODELS.get(name), "__name__", None)
            model["custom_model"] = registered or name.strip("<>").rpartition(".")[2]
        settings |= {f"model.{key}": value for key, value in model.items()}
    ignored = set(policy.config.ineffective_keys())
    if policy.config.in_evaluation:
        ignored.add("reward_filter")
    return {key: value for key, value in settings.items() if key not in ignored}


def _spaces(entry: Entry) -> dict[str, Any]:
    observations = _without_bounds(entry["observation_space"])
    actions = _without_own_dtype(entry["action_space"])
    return {"action space": actions, "observation space": observations}


def _without_bounds(space: Any) -> Any:
    """A Box's bounds change no input of the model, except that pixels are scaled."""
    if isinstance(space, list):
        return [_without_bounds(part) for part in space]
    if not isinstance(space, dict):
        return space
    if space["type"] == "Box":
        is_pixels = space["dtype"] == "uint8" and "255.0" in space["high"]
        return {"type": "pixels" if is_pixels else "Box", "shape": space["shape"]}
    return {key: _without_bounds(part) for key, part in _without_own_dtype(space).items()}


def _without_own_dtype(space: Any) -> Any:
    """That of a MultiDiscrete changes no weight, and not every checkpoint has it."""
    return {key: space[key] for key in space if (space["type"], key) != ("MultiDiscrete", "dtype")}
