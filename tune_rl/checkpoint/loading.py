"""A checkpoint's policies, rebuilt from its manifest alone. No code that it names is imported."""

import sys
from typing import Any

from tune_rl.batch import DEFAULT_POLICY_ID
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import Manifest, load_manifest, read_arrays
from tune_rl.config import AlgorithmConfig, config_class
from tune_rl.config.dicts import flatten, merge, to_json
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator, make_env
from tune_rl.envs.spaces import space_from_json, space_to_json
from tune_rl.errors import CheckpointError, ConfigError, did_you_mean
from tune_rl.kernels.random import new_stream
from tune_rl.models.catalog import REGISTERED_MODELS
from tune_rl.policies import BUILT_IN_POLICIES, Policy
from tune_rl.policies.policy import Acting
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.episodes import Episode, EpisodeCallbacks
from tune_rl.sampling.evaluation import Evaluator, evaluation_result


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
        return _load(folder, manifest, policy_id or _main_policy(manifest), run)


def _main_policy(manifest: Manifest) -> str:
    candidates: list[str] = manifest["trained_policies"] or list(manifest["policies"])
    return candidates[0] if len(candidates) == 1 else DEFAULT_POLICY_ID


def _load(folder: Any, manifest: Manifest, policy_id: str, run: int) -> Policy:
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


def _for_playing(
    path: Any, env: Any, changes: dict[str, Any]
) -> tuple[AlgorithmConfig, EnvCreator, dict[str, Policy]]:
    with opened(path) as folder:
        manifest = load_manifest(folder)
        policies = {key: _load(folder, manifest, key, 0) for key in manifest["policies"]}
    saved = manifest["config"]
    kept = ("env_config", "horizon", "num_envs_per_worker", "evaluation_config")
    multiagent = {
        "policies": list(policies),
        "score_policy": saved["multiagent"]["score_policy"],
        "policy_mapping": saved["multiagent"]["policy_mapping"] or manifest["agents"],
    }
    settings = merge({key: saved[key] for key in kept} | {"multiagent": multiagent}, changes)
    settings["evaluation_config"]["explore"] = False
    for key, value in flatten({"env": env or saved["env"], **settings}).items():
        if isinstance(value, str) and value.startswith("<") and value.endswith(">"):
            raise ConfigError(
                f"{key}: the checkpoint has only the name of {value}. Give the environment "
                "yourself, or restore the checkpoint with a trainer."
            )
    creator = find_creator(env or _without_imports(saved["env"]))
    return AlgorithmConfig.parse(settings, warn=False), creator, policies


def _without_imports(env: str) -> str:
    dotted = all(part.isidentifier() for part in env.split("."))
    module = env.partition(":")[0] if ":" in env else env.rpartition(".")[0] if dotted else ""
    if module and module not in sys.modules and env not in REGISTERED_ENVS:
        raise ConfigError(
            f"env: the checkpoint names {env!r}, and loading never imports code by itself. Import "
            f"{module} first, or give the environment yourself."
        )
    return env


def evaluate_checkpoint(
    path: Any, episodes: int = 10, seed: int = 0, env: Any = None
) -> dict[str, Any]:
    """Greedy episodes of a checkpoint's policies, in its own environment or in `env`."""
    config, creator, policies = _for_playing(path, env, {"evaluation_duration": episodes})
    evaluator = Evaluator(config, creator, policies)
    try:
        result = evaluation_result(evaluator.play(config.evaluation_duration, seed), config)
    finally:
        evaluator.close()
    return {**result, "returns": result["hist_stats"]["episode_reward"]}


def render_episode(path: Any, max_frames: int = 300, env: Any = None) -> list[Any]:
    """The RGB frames of one greedy episode."""
    frames = []

    class Camera(EpisodeCallbacks):
        def on_episode_step(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
            try:
                frames.append(env.render())
            except Exception as error:
                raise ConfigError(f"env: cannot render: {error}") from error

    config, creator, policies = _for_playing(path, env, {"callbacks": Camera})
    settings = merge(config.env_config, config.evaluation_config.env_config)
    made = make_env(creator, {**settings, "render_mode": "rgb_array"})
    try:
        horizon = min(max_frames, config.horizon or max_frames)
        AgentCollector([made], policies, config, horizon, 0, ()).play(
            [0], Acting(False, new_stream(0))
        )
    finally:
        made.close()
    if getattr(frames[0], "ndim", 0) != 3:
        raise ConfigError("env: does not render to RGB arrays.")
    return frames
