"""Carries what the driver registered to the processes in which Tune runs trials.

A trial passes it on to its own workers inside the `RunSpec`.
"""

import contextlib
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import ray
from ray import cloudpickle

from tune_rl._ray import store
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import references_in
from tune_rl.envs.making import named_wrappers
from tune_rl.envs.names import USERS_FOLDERS, users_folder
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.sampling.run_spec import Lookups


def env_creator(config: AlgorithmConfig) -> EnvCreator:
    """What builds `config.env`, going by this process's registrations and by Tune's."""
    env = config.env
    if isinstance(env, str) and env not in REGISTERED_ENVS:
        env = store.tune_env_creator(env) or env
    return find_creator(env)


def _key(config: AlgorithmConfig) -> str:
    models = [config.for_policy(each).model.custom_model for each in config.multiagent.specs]
    wrappers = [name for name, _ in named_wrappers(config.wrappers)]
    named = (config.env, config.callbacks, *wrappers, *models, *references_in(config.to_dict()))
    names = [name for name in named if isinstance(name, str)]
    return f"tune_rl:{ray.get_runtime_context().get_job_id()}:{names}"


def publish(config: AlgorithmConfig) -> None:
    """On the driver: store what `config` names in the cluster."""
    creator = env_creator(config) if isinstance(config.env, str) else None
    store.put(_key(config), portable((creator, Lookups.of(config))))


def fetch(config: AlgorithmConfig) -> EnvCreator:
    """In a trial: register what the driver found, and return what builds the environment."""
    creator, lookups = store.get(_key(config)) or (None, Lookups({}, {}, {}))
    lookups.register()
    return creator or env_creator(config)


def portable(value: Any) -> Any:
    """What arrives as `value`, even in a process that cannot import the files that configs name."""
    if not USERS_FOLDERS:
        return value
    sent_anyway = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if "." not in name and isinstance(module, ModuleType) and name not in sent_anyway
        if name == module.__name__ and users_folder(module) in USERS_FOLDERS
    ]
    by_name = cloudpickle.dumps(value)
    with contextlib.ExitStack() as stack:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        with contextlib.suppress(Exception):  # a file with a lock in it, say, can only be imported
            return _EitherWay(by_name, cloudpickle.dumps(value))
    return value


@dataclass
class _EitherWay:
    by_name: bytes
    by_value: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_either_way, (self.by_name, self.by_value)


def _load_either_way(by_name: bytes, by_value: bytes) -> Any:
    try:
        return cloudpickle.loads(by_name)
    except ImportError:
        return cloudpickle.loads(by_value)
