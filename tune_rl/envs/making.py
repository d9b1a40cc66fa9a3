"""Building environments, with their wrappers, and closing them."""

import copy
import functools
import random
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import psutil
from gymnasium.vector import VectorEnv

from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import unpack
from tune_rl.config.dicts import merge
from tune_rl.config.limits import check_memory
from tune_rl.envs.atari import with_true_scores
from tune_rl.envs.env_config import CopyNumber, EnvConfig, created, own_copy
from tune_rl.envs.forks import seeding_forks
from tune_rl.envs.info_totals import keep_fractions
from tune_rl.envs.last_steps import keep_last_steps
from tune_rl.envs.multi_agent import Env, MultiAgentEnv
from tune_rl.envs.names import find_named
from tune_rl.envs.normalizers import switch_off_normalizers
from tune_rl.envs.pettingzoo import adapt_pettingzoo
from tune_rl.envs.processes import InProcess, start_processes
from tune_rl.envs.registry import EnvCreator
from tune_rl.envs.rewards import RecordedRewards, RewardRecorder, switch_off_reward_wrappers
from tune_rl.envs.watchdog import calling_env
from tune_rl.envs.wrappers import is_stock, layers_of
from tune_rl.errors import ConfigError, ConfigWarning

ScoredWrappers = int | Literal["auto", "all"]

_IN_USE: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by `id`
_CONFIGS: dict[int, EnvConfig] = {}  # likewise
_SPACES = ("action_space", "observation_space")
_MEASURED_ENVS = 64  # enough to tell their memory from the process's noise


def make_envs(config: AlgorithmConfig, creator: EnvCreator, count: int, **place: Any) -> list[Env]:
    """The environments that one worker or evaluator steps: `count`, or one vector environment.

    `place` has attributes of `EnvConfig`. Seeds come from Python's global generator.

    Evaluation gets one copy of a user's environment, unless that asks which copy it is. It may
    take its cases in turn, and then several copies would all replay the first ones.
    """
    settings, in_evaluation = config.env_config, bool(place.get("in_evaluation"))
    scored: ScoredWrappers = config.scored_wrappers if in_evaluation else "all"
    if scored == "auto" and not config.adapt_env:
        scored = "all"
    if in_evaluation:
        for key in config.evaluation_config.training_only:
            settings = _without(settings, key)
        settings = merge(settings, config.evaluation_config.env_config)

    def place_of(index: int) -> dict[str, Any]:
        return {"place_in_vector": index, "num_envs": count, "seed": random.getrandbits(30)} | place

    recipe = _Recipe(creator, settings, config.wrappers, scored, config.adapt_env, config.info_keys)
    if config.env_processes is True:
        return _in_processes(recipe, [place_of(index) for index in range(count)])
    envs: list[Env] = []
    try:
        for index in range(count):
            if index == 1:  # the first one also loads libraries
                before = _memory_in_use()
            elif index == 1 + _MEASURED_ENVS:
                each, total = (_memory_in_use() - before) / _MEASURED_ENVS, count * config.num_seeds
                check_memory("num_envs_per_worker", f"{total:,} environments", each * total)
            envs.append(recipe.build(place_of(index)))
            if isinstance(envs[-1], VectorEnv) or (in_evaluation and _may_repeat(envs[-1])):
                break
    except BaseException:
        close_envs(envs)
        raise
    return envs


def _without(settings: dict[Any, Any], dotted_key: str) -> dict[Any, Any]:
    """A section that held nothing else goes too."""
    name, _, rest = dotted_key.partition(".")
    kept = {key: value for key, value in settings.items() if key != name}
    if rest and isinstance(section := settings.get(name), dict):
        return kept | ({name: section} if (section := _without(section, rest)) else {})
    return settings if rest else kept


class _Recipe(NamedTuple):
    creator: EnvCreator
    settings: Mapping[str, Any]
    wrappers: Sequence[Any]
    scored: ScoredWrappers
    adapts: bool
    info_keys: Sequence[str]

    def build(self, place: dict[str, Any]) -> Env:
        env = make_env(self.creator, self.settings, self.wrappers, self.scored, **place)
        if self.adapts:
            switch_off_normalizers(env)
        keep_last_steps(env, self.adapts)
        keep_fractions(env, self.info_keys)
        _seed_spaces(env)
        return env

    def build_in_process(self, place: dict[str, Any]) -> tuple[Env, bool]:
        env = self.build(place)
        return env, _knows_its_place(env)


def _in_processes(recipe: _Recipe, places: list[dict[str, Any]]) -> list[Env]:
    wrappers = [{find_wrapper(name): given} for name, given in named_wrappers(recipe.wrappers)]
    recipe = recipe._replace(
        settings=unpack(recipe.settings, "env_config"), wrappers=unpack(wrappers, "wrappers")
    )
    builders = [functools.partial(recipe.build_in_process, place) for place in places]
    if not places[0].get("in_evaluation"):
        return start_processes(builders)
    envs = start_processes(builders[:1])
    try:
        return envs if _may_repeat(envs[0]) else envs + start_processes(builders[1:])
    except BaseException:
        close_envs(envs)
        raise


def _may_repeat(env: Env) -> bool:
    return not (is_stock(env) or _knows_its_place(env))


def _knows_its_place(env: Env) -> bool:
    if isinstance(env, InProcess):
        return env.built.knows_its_place
    return _CONFIGS[id(_core(env))].knows_its_place


def _seed_spaces(env: Any) -> None:
    """An opponent may sample from any of them, also from one that a wrapper hides."""
    layers = layers_of(env)
    if isinstance(layers[-1], gym.vector.SyncVectorEnv):
        layers += [layer for each in layers[-1].envs for layer in layers_of(each)]
    spaces = [getattr(each, name, None) for each in layers for name in _SPACES]
    if isinstance(env, MultiAgentEnv):
        spaces += [*env.action_spaces.values(), *env.observation_spaces.values()]
    for space in {id(each): each for each in spaces if isinstance(each, gym.Space)}.values():
        space.seed(random.getrandbits(31))


def _memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)


def make_env(
    creator: EnvCreator,
    env_config: Mapping[str, Any],
    wrappers: Sequence[Any] = (),
    scored: ScoredWrappers = "all",
    **place: Any,
) -> Env:
    config = EnvConfig(unpack(own_copy(dict(env_config)), "env_config"))
    vars(config).update(place, copy_number=CopyNumber())
    failure = "env: could not be built"
    try:
        with calling_env(is_building=True), seeding_forks(config.seed):
            env = with_true_scores(_unshared(created(creator, config)), config.in_evaluation)
            unwrapped, recorder = env, None
            for depth, (name, arguments) in enumerate(named_wrappers(wrappers)):
                if depth == scored:
                    env = recorder = RewardRecorder(env)
                failure = f"wrappers: {getattr(name, '__name__', name)} could not be applied"
                env = find_wrapper(name)(env, **unpack(own_copy(arguments), "wrappers"))
            if scored != "all":
                switch_off_reward_wrappers(env, unwrapped)
            if recorder:
                env = RecordedRewards(env, recorder)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{failure}: {type(error).__name__}: {error}") from error
    made = env if isinstance(env, gym.Env | VectorEnv | MultiAgentEnv) else adapt_pettingzoo(env)
    if made is None:
        raise ConfigError(
            f"env: built a {type(env).__name__}, which is not a gymnasium.Env or VectorEnv, a "
            "tune_rl.MultiAgentEnv or a PettingZoo environment."
        )
    _IN_USE[id(_core(made))] = _core(made)
    _CONFIGS[id(_core(made))] = config
    weakref.finalize(_core(made), _CONFIGS.pop, id(_core(made)), None)
    return made


def close_envs(envs: Sequence[Env]) -> None:
    for env in envs:
        _IN_USE.pop(id(_core(env)), None)
        with calling_env():
            env.close()
        if (config := _CONFIGS.pop(id(_core(env)), None)) is not None:
            config.copy_number.release()


def named_wrappers(wrappers: Sequence[Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each entry of `wrappers` as its name or class, and its arguments."""
    pairs: Iterator[tuple[Any, Any]] = (
        next(iter(each.items())) if isinstance(each, dict) else (each, {}) for each in wrappers
    )
    return [(name, arguments or {}) for name, arguments in pairs]


def find_wrapper(name: Any) -> Any:
    return find_named(name, "wrappers", default_module="gymnasium.wrappers")


def _core(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _unshared(env: Any) -> Any:
    """A creator such as `lambda _: env` gives one object to all, who would reset it in turn."""
    if id(_core(env)) not in _IN_USE:
        return env
    problem = f"env: gave the same {type(_core(env)).__name__} object twice"
    advice = "Build a new one in each call."
    if isinstance(_core(env), gym.utils.EzPickle):  # a copy has only the constructor's arguments
        raise ConfigError(f"{problem}, and a copy would lose what was changed in it. {advice}")
    try:
        own = copy.deepcopy(env)
    except Exception as error:
        raise ConfigError(f"{problem}, and it cannot be copied: {error}. {advice}") from error
    warnings.warn(f"{problem}, so each user of it gets a copy.", ConfigWarning, stacklevel=2)
    return own
