"""Carries what the driver registered to the processes in which Tune runs trials.

A trial passes it on to its own workers inside the `RunSpec`.
"""

import ray

from tune_rl._ray import store
from tune_rl.config.base import AlgorithmConfig
from tune_rl.config.data import references_in
from tune_rl.envs.making import named_wrappers
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.envs.users_code import Portable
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
    store.put(_key(config), Portable((creator, Lookups.of(config))))


def fetch(config: AlgorithmConfig) -> EnvCreator | None:
    """In a trial: register what the driver found, and return its creator for a named `env`."""
    creator, lookups = store.get(_key(config)) or (None, Lookups({}, {}, {}))
    lookups.register()
    return creator
