"""Episodes that a checkpoint's policies play in their environment: scored, or filmed."""

import inspect
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import gymnasium as gym

from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import load_manifest
from tune_rl.checkpoint.loading import build_policy
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import STORED
from tune_rl.config.dicts import merge, nest
from tune_rl.envs.making import close_envs, make_envs, named_wrappers
from tune_rl.envs.names import split_name
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.episodes import Episode, EpisodeCallbacks
from tune_rl.sampling.evaluation import Evaluator, evaluation_result

_NAME_ONLY = re.compile(r"<\w+(\.[\w<>]+)+>")  # all that is saved of most objects


class CannotRender(ConfigError):
    """The environment was found, but gives no pictures."""


def _for_playing(
    path: Any, env: Any, wrappers: Sequence[Any] | None, changes: dict[str, Any]
) -> tuple[AlgorithmConfig, EnvCreator, dict[str, Policy]]:
    with opened(path) as folder:
        manifest = load_manifest(folder)
        policies = {key: build_policy(folder, manifest, key, 0) for key in manifest["policies"]}
    saved = manifest["config"]
    STORED.update(manifest["data"])
    kept = ("env_config", "horizon", "num_envs_per_worker", "evaluation_config")
    multiagent = {
        "policies": list(policies),
        "score_policy": saved["multiagent"]["score_policy"],
        "policy_mapping": saved["multiagent"]["policy_mapping"] or manifest["agents"],
    }
    settings = merge({key: saved[key] for key in kept} | {"multiagent": multiagent}, changes)
    settings["evaluation_config"]["explore"] = False
    settings["adapt_env"] = saved["adapt_env"]
    if env is None:
        _refuse_names_only("env", saved["env"], "Give the environment yourself")
    for section, prefix in ((settings, ""), (settings["evaluation_config"], "evaluation_config.")):
        section["env_config"] = _kept(section["env_config"], f"{prefix}env_config", env is not None)
    if wrappers is None:
        wrappers = [_saved_wrapper(*each) for each in named_wrappers(saved["wrappers"])]
    creator = find_creator(env or _without_imports(saved["env"]))
    return AlgorithmConfig.parse(settings | {"wrappers": wrappers}, warn=False), creator, policies


def _refuse_names_only(key: str, value: Any, advice: str) -> None:
    if isinstance(value, str) and _NAME_ONLY.fullmatch(value):
        raise ConfigError(
            f"{key}: the checkpoint has only the name of {value}. {advice}, or restore the "
            "checkpoint with a trainer."
        )
    for item in value.values() if type(value) is dict else value if type(value) is list else ():
        _refuse_names_only(key, item, advice)


def _kept(env_config: dict[str, Any], prefix: str, env_is_given: bool) -> dict[str, Any]:
    """Whoever gives the environment can give it what the checkpoint could not keep."""
    kept = {}
    for key, value in env_config.items():
        try:
            _refuse_names_only(f"{prefix}.{key}", value, "Give the environment yourself")
            kept[key] = value
        except ConfigError:
            if not env_is_given:
                raise
            message = f"{prefix}.{key}: is left out, since the checkpoint could not keep it."
            warnings.warn(message, ConfigWarning, stacklevel=4)
    return kept


def _saved_wrapper(name: str, arguments: dict[str, Any]) -> dict[Any, Any]:
    """A checkpoint gets to call only wrapper classes, and only from what is already imported."""
    advice = "In Python, give `wrappers` to evaluate_checkpoint"
    _refuse_names_only("wrappers", arguments, advice)
    module, attribute = split_name(name.strip("<>"))
    if module and module not in sys.modules:
        raise ConfigError(
            f"wrappers: the checkpoint names {name!r}, and loading never imports code by itself. "
            f"Import {module} first; on the command line, with --import {module}."
        )
    found = inspect.getattr_static(sys.modules[module or "gymnasium.wrappers"], attribute, None)
    bases: tuple[type, ...] = (gym.Wrapper, gym.vector.VectorWrapper)
    if games := sys.modules.get("pettingzoo.utils"):
        bases += (games.BaseWrapper, games.BaseParallelWrapper)
    if not (isinstance(found, type) and issubclass(found, bases)):
        raise ConfigError(f"wrappers: the checkpoint names {name!r}, no wrapper class. {advice}.")
    return {found: arguments}


def _without_imports(env: str) -> str:
    module = split_name(env)[0]
    if module and module not in sys.modules and env not in REGISTERED_ENVS:
        raise ConfigError(
            f"env: the checkpoint names {env!r}, and loading never imports code by itself. Import "
            f"{module} first, or give the environment yourself."
        )
    return env


def evaluate_checkpoint(
    path: Any,
    episodes: int = 10,
    seed: int = 0,
    env: Any = None,
    wrappers: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """Greedy episodes of a checkpoint's policies. `env` and `wrappers` replace its own."""
    changes = {"evaluation_duration": episodes}
    config, creator, policies = _for_playing(path, env, wrappers, changes)
    evaluator = Evaluator(config, creator, policies, seed=seed)
    try:
        result = evaluation_result(evaluator.play(config.evaluation_duration, seed), config)
    finally:
        evaluator.close()
    return {**result, "returns": result["hist_stats"]["episode_reward"]}


def render_episode(
    path: Any, max_frames: int = 300, env: Any = None, wrappers: Sequence[Any] | None = None
) -> list[Any]:
    """The RGB frames of one greedy episode."""
    frames = []

    class Camera(EpisodeCallbacks):
        def on_episode_step(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
            frames.append(env.render())

    changes = {"callbacks": Camera, "evaluation_config.env_config.render_mode": "rgb_array"}
    config, creator, policies = _for_playing(path, env, wrappers, nest(changes))
    envs = []
    try:
        envs = make_envs(config, creator, 1, in_evaluation=True)
        if isinstance(envs[0], gym.vector.VectorEnv):
            raise ConfigError("it is a vector environment. Give a single one as `env`.")
        horizon = min(max_frames, config.horizon or max_frames)
        collector = AgentCollector(envs, policies, config, horizon, 0, ())
        collector.play([0], Acting(False, new_rng(0)))
    except Exception as error:
        raise CannotRender(f"env: cannot render: {error}") from error
    finally:
        close_envs(envs)
    if getattr(frames[0], "ndim", 0) != 3:
        raise CannotRender("env: does not render to RGB arrays.")
    return frames


def write_gif(path: Any, target: Path | BinaryIO) -> None:
    """Films one greedy episode."""
    from PIL import Image

    frames = [Image.fromarray(frame) for frame in render_episode(path)]
    for frame in frames:
        frame.thumbnail((400, 400))
    frames[0].save(target, "GIF", save_all=True, append_images=frames[1:], duration=30, loop=0)
