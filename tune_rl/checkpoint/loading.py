"""A checkpoint's policies, rebuilt from its manifest alone. No code that it names is imported."""

import inspect
import json
import sys
from typing import Any

from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import Manifest, load_manifest, read_arrays
from tune_rl.checkpoint.spaces import space_from_json, space_to_json
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import to_json
from tune_rl.errors import CheckpointError, did_you_mean
from tune_rl.nn.catalog import REGISTERED_MODELS
from tune_rl.policies.policy import Policy, built_in_class
from tune_rl.policies.random import RandomPolicy
from tune_rl.registry import ALGORITHMS, built_in

Entry = dict[str, Any]  # a policy's, in the manifest
Recipe = tuple[type[Policy], type[AlgorithmConfig], dict[str, Any]]  # the last is the config

# A subclass that overrides none of these acts like the built-in policy under it.
_MAY_CHANGE_ACTING = (
    *("compute_actions", "compute_single_action", "initial_state", "_architectures"),
    *("__init__", "action_info", "set_timestep", "set_weights", "set_state"),
)


def describe_policy(policy: Policy) -> Entry:
    settings = to_json(policy.config.to_dict())
    entry = {
        "kind": policy.kind,
        "observation_space": space_to_json(policy.observation_space),
        "action_space": space_to_json(policy.action_space),
        "architecture": {key: settings[key] for key in policy.architecture_keys},
        "weight_averaging": policy.config.weight_averaging,
    }
    if policy.is_built_in:
        return entry
    own, base, defaults = type(policy), built_in_class(type(policy)), policy.config.defaults()
    subclass = {
        "name": _name(own),
        "base": base.kind,
        "overrides": [
            name
            for name in _MAY_CHANGE_ACTING
            if inspect.getattr_static(own, name, None) is not getattr(base, name, None)
        ],
        "config_class": _name(type(policy.config)),
        "config": {
            key: settings[key] for key in settings if settings[key] != to_json(defaults[key])
        },
    }
    return {**entry, "subclass": subclass}


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def load_policy(path: Any, policy_id: str | None = None, run: int = 0) -> Policy:
    """Loads a policy without a trainer, and without Ray.

    Args:
        path: A checkpoint, a sweep's folder, or a folder whose newest checkpoint is meant.
        policy_id: Which of several policies. It may be left out if only one was trained.
        run: Which of a trial's `num_seeds`.

    Returns:
        A `Policy` that takes the environment's raw observations.

    Raises:
        CheckpointError: The checkpoint is missing or damaged, or needs a class that is not
            imported.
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
    state = read_arrays(folder, manifest, manifest["runs"][run]["policies"][policy_id])
    try:
        _adopt_model_class(entry["architecture"].get("model", {}))
        policy_type, config_type, settings = _recipe(entry, manifest["objects"])
        settings["weight_averaging"] = entry["weight_averaging"]
        policy = policy_type(
            space_from_json(entry["observation_space"]),
            space_from_json(entry["action_space"]),
            config_type.parse(settings, warn=False),
            seed=0,
            device="cpu",
        )
        policy.set_state(state)
    except (KeyError, ValueError) as error:
        raise CheckpointError(f"Cannot load policy {policy_id!r} of {folder}: {error}") from error
    policy.set_timestep(manifest["counters"]["timesteps_total"])
    return policy


def _recipe(entry: Entry, objects: list[str]) -> Recipe:
    subclass = entry.get("subclass", {})
    kind, overrides = subclass.get("base", entry["kind"]), subclass.get("overrides", [])
    has_base = kind == RandomPolicy.kind or kind in ALGORITHMS
    if subclass and (overrides or not has_base):
        try:
            return _users_recipe(subclass, entry["architecture"], objects)
        except ValueError as error:
            problem = f"{subclass['name']} is a class of your own, and {error}"
            raise ValueError(f"{problem}, or restore it with a trainer.") from None
    if not has_base:
        raise ValueError("it is a class of your own. Restore it with a trainer.")
    if kind == RandomPolicy.kind:
        return RandomPolicy, AlgorithmConfig, {}
    keys = built_in(kind, "policy").architecture_keys
    settings = {key: value for key, value in entry["architecture"].items() if key in keys}
    return built_in(kind, "policy"), built_in(kind, "config"), settings


def _users_recipe(
    subclass: dict[str, Any], architecture: dict[str, Any], objects: list[str]
) -> Recipe:
    policy_type = _imported(subclass["name"], Policy)
    known = {_name(each): each for each in (built_in(name, "config") for name in ALGORITHMS)}
    name = subclass["config_class"]
    config_type = known.get(name) or _imported(name, AlgorithmConfig)
    settings = dict(subclass["config"])
    for key, value in subclass["config"].items():
        if any(json.dumps(name) in json.dumps(value) for name in objects):  # saved by name alone
            if key not in built_in_class(config_type).key_names():
                raise ValueError(f"a checkpoint cannot hold its {key}. Make that plain data")
            del settings[key]
    return policy_type, config_type, settings | architecture


def _imported(name: str, base: type) -> Any:
    module, _, qualified = name.partition(":")
    if "<locals>" in qualified:
        raise ValueError(f"{qualified} is defined in a function. Define it at the top of a module")
    found: Any = sys.modules.get(module)
    for part in qualified.split("."):
        found = inspect.getattr_static(found, part, None)  # which runs no lazy import
    if not (isinstance(found, type) and issubclass(found, base)):
        step = f"Define {qualified} in this script" if module == "__main__" else f"Import {module}"
        raise ValueError(f"loading imports no code by itself. {step} first")
    return found


def _adopt_model_class(model: dict[str, Any]) -> None:
    """A model that was given as a class is saved by name; any registered name for it will do."""
    for model_class in REGISTERED_MODELS.values():
        if model.get("custom_model") == to_json(model_class):
            model["custom_model"] = model_class
