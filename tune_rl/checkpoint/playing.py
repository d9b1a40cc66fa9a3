"""Episodes that a checkpoint's policies play in their environment: scored, or filmed."""

import sys
from pathlib import Path
from typing import Any, BinaryIO

from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import load_manifest
from tune_rl.checkpoint.loading import build_policy
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.dicts import flatten, merge
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator, make_env
from tune_rl.errors import ConfigError
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.episodes import Episode, EpisodeCallbacks
from tune_rl.sampling.evaluation import Evaluator, evaluation_result


def _for_playing(
    path: Any, env: Any, changes: dict[str, Any]
) -> tuple[AlgorithmConfig, EnvCreator, dict[str, Policy]]:
    with opened(path) as folder:
        manifest = load_manifest(folder)
        policies = {key: build_policy(folder, manifest, key, 0) for key in manifest["policies"]}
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
            [0], Acting(False, new_rng(0))
        )
    finally:
        made.close()
    if getattr(frames[0], "ndim", 0) != 3:
        raise ConfigError("env: does not render to RGB arrays.")
    return frames


def write_gif(path: Any, target: Path | BinaryIO) -> None:
    """Films one greedy episode."""
    from PIL import Image

    frames = [Image.fromarray(frame) for frame in render_episode(path)]
    for frame in frames:
        frame.thumbnail((400, 400))
    frames[0].save(target, "GIF", save_all=True, append_images=frames[1:], duration=30, loop=0)
