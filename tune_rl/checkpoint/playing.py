"""Episodes that a checkpoint's policies play in their environment: scored, or recorded."""

import contextlib
import copy
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import gymnasium as gym

from tune_rl.checkpoint.baseline import Controlled, compared
from tune_rl.checkpoint.folders import opened
from tune_rl.checkpoint.format import load_manifest
from tune_rl.checkpoint.loading import build_policy
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import STORED, parts_of
from tune_rl.config.dicts import merge
from tune_rl.envs.info_totals import fill_zeros
from tune_rl.envs.making import close_envs, make_envs, named_wrappers
from tune_rl.envs.multi_agent import Env
from tune_rl.envs.names import find_named, split_name
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.errors import ConfigError, ConfigWarning
from tune_rl.nn.compiled.random import new_rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.agent_collector import AgentCollector
from tune_rl.sampling.collector import next_seed
from tune_rl.sampling.episodes import Episode, EpisodeCallbacks, FinishedEpisode
from tune_rl.sampling.evaluation import Evaluator, evaluation_result
from tune_rl.sampling.seeding import seeded_globals

_LONGEST_VIDEO = 2000  # frames


class CannotRender(ConfigError):
    """The environment was found, but gives no pictures."""


def _for_playing(
    path: Any, env: Any, wrappers: Sequence[Any] | None, changes: dict[str, Any]
) -> tuple[AlgorithmConfig, EnvCreator, dict[str, Policy]]:
    with opened(path) as folder:
        manifest = load_manifest(folder)
        policies = {key: build_policy(folder, manifest, key, 0) for key in manifest["policies"]}
    saved, objects = manifest["config"], manifest["objects"]
    STORED.update(manifest["data"])
    kept = ("env_config", "horizon", "num_envs_per_worker", "evaluation_config")
    multiagent = {
        "policies": list(policies),
        "policies_to_train": manifest["trained_policies"],
        "score_policy": saved["multiagent"]["score_policy"],
        "policy_mapping": saved["multiagent"]["policy_mapping"] or manifest["agents"],
    }
    settings = merge({key: saved[key] for key in kept} | {"multiagent": multiagent}, changes)
    settings["evaluation_config"]["explore"] = False
    settings |= {"adapt_env": saved["adapt_env"], "info_keys": saved.get("info_keys", [])}
    settings["env_processes"] = saved.get("env_processes") is True
    settings["scored_wrappers"] = saved.get("scored_wrappers", "all")
    if env is None:
        _refuse_names_only("env", saved["env"], objects, "Give the environment yourself")
    for section, prefix in ((settings, ""), (settings["evaluation_config"], "evaluation_config.")):
        section["env_config"] = _kept(
            section["env_config"], f"{prefix}env_config", objects, env is not None
        )
    if wrappers is None:
        wrappers = [_saved_wrapper(*each, objects) for each in named_wrappers(saved["wrappers"])]
    creator = find_creator(env or _without_imports(saved["env"]))
    return AlgorithmConfig.parse(settings | {"wrappers": wrappers}, warn=False), creator, policies


def _custom_metrics(path: Any) -> list[dict[str, float]]:
    """Of the episodes that the checkpoint remembers. They show which of `info_keys` exist."""
    with opened(path) as folder:
        runs = load_manifest(folder)["runs"]
    saved = (each for run in runs for each in run["recent_episodes"] + run["evaluation_episodes"])
    return [FinishedEpisode(*fields).custom_metrics for fields in saved]


def _refuse_names_only(key: str, value: Any, objects: list[str], advice: str) -> None:
    if isinstance(value, str) and value in objects:
        raise ConfigError(
            f"{key}: the checkpoint has only the name of {value}. {advice}, or restore the "
            "checkpoint with a trainer."
        )
    for item in parts_of(value):
        _refuse_names_only(key, item, objects, advice)


def _kept(
    env_config: dict[str, Any], prefix: str, objects: list[str], env_is_given: bool
) -> dict[str, Any]:
    """Whoever gives the environment can give it what the checkpoint could not keep."""
    kept = {}
    for key, value in env_config.items():
        try:
            _refuse_names_only(f"{prefix}.{key}", value, objects, "Give the environment yourself")
            kept[key] = value
        except ConfigError:
            if not env_is_given:
                raise
            message = f"{prefix}.{key}: is left out, since the checkpoint could not keep it."
            warnings.warn(message, ConfigWarning, stacklevel=4)
    return kept


def _saved_wrapper(name: str, arguments: dict[str, Any], objects: list[str]) -> dict[Any, Any]:
    """A checkpoint gets to call only wrapper classes, and only from what is already imported."""
    advice = "In Python, give `wrappers` to evaluate_checkpoint"
    _refuse_names_only("wrappers", arguments, objects, advice)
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
            f"{module} first (on the command line, with --import), or give the environment."
        )
    return env


def evaluate_checkpoint(
    path: Any,
    episodes: int = 10,
    seed: int = 0,
    env: Any = None,
    wrappers: Sequence[Any] | None = None,
    *,
    baseline: str | Callable[[Any], Any] | None = None,
    video: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Plays greedy episodes with a checkpoint's policies.

    Args:
        path: A checkpoint, or a folder of them.
        episodes: How many to play.
        seed: It fixes the episodes.
        env: Replaces the checkpoint's environment.
        wrappers: Replace the checkpoint's wrappers.
        baseline: A function from one observation to one action, or its `module:function`. It plays
            the same episodes.
        video: A GIF file for the first episode.

    Returns:
        The metrics of an evaluation, and each episode's `returns`. With a baseline, `baseline` has
        its own, and also the policy's mean lead as `difference`, with an `interval`.

    Raises:
        ConfigError: The environment cannot be built or rendered, or the baseline cannot play.
    """
    if video and Path(video).suffix.lower() != ".gif":
        raise ConfigError(f"video: must be a .gif file, not {os.fspath(video)!r}.")
    controller = find_named(baseline, "baseline")  # first, since its file may have the environment
    config, creator, policies = _for_playing(path, env, wrappers, {"evaluation_duration": episodes})
    reported = _custom_metrics(path) if config.info_keys else []

    def played(config: AlgorithmConfig) -> dict[str, Any]:
        with contextlib.closing(Evaluator(config, creator, policies, seed=seed)) as evaluator:
            episodes = evaluator.play(config.evaluation_duration, seed)
        fill_zeros([*reported, *(each.custom_metrics for each in episodes)], config.info_keys)
        result = evaluation_result(episodes, config)
        return {**result, "returns": result["hist_stats"]["episode_reward"]}

    if video:
        _save_gif(
            render_episode(path, _LONGEST_VIDEO, env, wrappers, seed), Path(video).expanduser()
        )
    result = played(config)
    if controller:
        controlled = [*config.wrappers, functools.partial(Controlled, controller=controller)]
        result["baseline"] = compared(result, played(config.updated({"wrappers": controlled})))
    return result


def render_episode(
    path: Any,
    max_frames: int = 300,
    env: Any = None,
    wrappers: Sequence[Any] | None = None,
    seed: int = 0,
) -> list[Any]:
    """Renders the first episode that `evaluate_checkpoint` plays.

    Args:
        path: A checkpoint, or a folder whose newest checkpoint is meant.
        max_frames: Where to cut the episode.
        env: Replaces the checkpoint's environment.
        wrappers: Replace the checkpoint's wrappers.
        seed: It fixes the episode.

    Returns:
        An RGB array for each step.

    Raises:
        ConfigError: The environment cannot be built, or does not render to RGB arrays.
    """
    frames = []

    class Camera(EpisodeCallbacks):
        def on_episode_step(self, *, episode: Episode, env: Any, **kwargs: Any) -> None:
            frames.append(copy.copy(env.render()))  # it may draw each on the same array

    config, creator, policies = _for_playing(path, env, wrappers, {"callbacks": Camera})
    envs = []
    try:
        with seeded_globals(new_rng(seed, 0, 1)):
            envs = _for_rendering(config, creator)
        if isinstance(envs[0], gym.vector.VectorEnv):
            raise ConfigError("it is a vector environment. Give a single one as `env`.")
        horizon = min(max_frames, config.evaluation_config.horizon or config.horizon or max_frames)
        collector = AgentCollector(envs, policies, config, horizon, 0, ())
        start = next_seed(rng := new_rng(seed))
        with seeded_globals(new_rng(start)):
            collector.play([start], Acting(False, rng))
    except Exception as error:
        raise CannotRender(f"env: cannot render: {error}") from error
    finally:
        close_envs(envs)
    if getattr(frames[0], "ndim", 0) != 3:
        raise CannotRender("env: does not render to RGB arrays.")
    return frames


def _for_rendering(config: AlgorithmConfig, creator: EnvCreator) -> list[Env]:
    """An environment that takes no `render_mode` may still render."""
    with_mode = config.updated({"evaluation_config.env_config.render_mode": "rgb_array"})
    try:
        return make_envs(with_mode, creator, 1, in_evaluation=True)
    except ConfigError:
        return make_envs(config, creator, 1, in_evaluation=True)


def write_gif(path: Any, target: Path | BinaryIO) -> None:
    """Records one greedy episode."""
    _save_gif(render_episode(path), target)


def _save_gif(pictures: list[Any], target: Path | BinaryIO) -> None:
    from PIL import Image

    frames = [Image.fromarray(picture) for picture in pictures]
    for frame in frames:
        frame.thumbnail((400, 400))
    try:
        frames[0].save(target, "GIF", save_all=True, append_images=frames[1:], duration=30, loop=0)
    except OSError as error:
        raise ConfigError(f"Cannot write {target}: {error.strerror or error}.") from None
