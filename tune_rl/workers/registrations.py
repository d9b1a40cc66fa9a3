"""Carries what the driver registered to the processes in which Tune runs trials.

A trial passes it on to its own workers inside the `RunSpec`.
"""

import ray
from ray import cloudpickle
from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put
from ray.tune.registry import ENV_CREATOR, _global_registry

from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.registry import REGISTERED_ENVS, EnvCreator, find_creator
from tune_rl.nn.catalog import REGISTERED_MODELS
from tune_rl.sampling.run_spec import custom_models


def env_creator(config: AlgorithmConfig) -> EnvCreator:
    """What builds `config.env`, going by this process's registrations and by Tune's."""
    env = config.env
    own_or_unnamed = not isinstance(env, str) or env in REGISTERED_ENVS
    if not own_or_unnamed and _global_registry.contains(ENV_CREATOR, env):
        env = _global_registry.get(ENV_CREATOR, env)
    return find_creator(env)


def _key(config: AlgorithmConfig) -> str:
    models = [config.for_policy(each).model.custom_model for each in config.multiagent.specs]
    names = [name for name in (config.env, *models) if isinstance(name, str)]
    return f"tune_rl:{ray.get_runtime_context().get_job_id()}:{names}"


def publish(config: AlgorithmConfig) -> None:
    """On the driver: store what `config` names in the cluster."""
    creator = env_creator(config) if isinstance(config.env, str) else None
    _internal_kv_put(_key(config), cloudpickle.dumps((creator, custom_models(config))))


def fetch(config: AlgorithmConfig) -> EnvCreator:
    """In a trial: register the driver's models, and return what builds the environment."""
    published = _internal_kv_get(_key(config))
    creator, models = cloudpickle.loads(published) if published else (None, {})
    REGISTERED_MODELS.update(models)
    return creator or env_creator(config)
