"""Carries what the driver registered to the processes in which Tune runs trials.

A trial passes it on to its own workers inside the `RunSpec`.
"""

import ray

from tune_rl._ray import store
from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.nn.catalog import REGISTERED_MODELS
from tune_rl.sampling.run_spec import custom_models


def env_creator(config: AlgorithmConfig) -> EnvCreator:
    """What builds `config.env`, going by this process's registrations and by Tune's."""
    env = config.env
    if isinstance(env, str) and env not in REGISTERED_ENVS:
        env = store.tune_env_creator(env) or env
    return find_creator(env)


def _key(config: AlgorithmConfig) -> str:
    models = [config.for_policy(each).model.custom_model for each in config.multiagent.specs]
    names = [name for name in (config.env, *models) if isinstance(name, str)]
    return f"tune_rl:{ray.get_runtime_context().get_job_id()}:{names}"


def publish(config: AlgorithmConfig) -> None:
    """On the driver: store what `config` names in the cluster."""
    creator = env_creator(config) if isinstance(config.env, str) else None
    store.put(_key(config), (creator, custom_models(config)))


def fetch(config: AlgorithmConfig) -> EnvCreator:
    """In a trial: register the driver's models, and return what builds the environment."""
    creator, models = store.get(_key(config)) or (None, {})
    REGISTERED_MODELS.update(models)
    return creator or env_creator(config)
