"""The cluster's key-value store, and the registry that Tune keeps in it."""

from typing import Any

from ray import cloudpickle
from ray.experimental.internal_kv import _internal_kv_del, _internal_kv_get, _internal_kv_put
from ray.tune.registry import ENV_CREATOR, _global_registry


def put(key: str, value: Any) -> None:
    _internal_kv_put(key, cloudpickle.dumps(value))


def get(key: str) -> Any:
    """What any process of the cluster has `put` under `key`, or `None`."""
    stored = _internal_kv_get(key)
    return cloudpickle.loads(stored) if stored else None


def delete(key: str) -> None:
    _internal_kv_del(key)


def tune_env_creator(name: str) -> Any:
    """What `tune.register_env` was given for `name`, or `None`."""
    known = _global_registry.contains(ENV_CREATOR, name)
    return _global_registry.get(ENV_CREATOR, name) if known else None
