"""Starting or joining Ray, and how large its cluster can become.

Ray has no public way to do either of these fully, so its private names are used here alone.
"""

import logging
import math
import os
from collections.abc import Mapping

import ray
from ray._private import ray_constants, state

from tune_rl.errors import ConfigError


def ensure_ray(address: str | None = None) -> bool:
    """Join the Ray that is running or named, changing nothing, or else start a private one.

    Returns whether this call started a cluster.
    """
    if ray.is_initialized():
        return False
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address != "local":
        try:
            ray.init(address=address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise ConfigError(f"address: cannot join Ray at {address!r}: {error}") from None
        return False
    # Without this, Ray listens on the LAN. It read the variable when it was imported.
    if os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0":
        ray_constants.ENABLE_RAY_CLUSTER = False
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
    return True


def capacity(resource: str) -> tuple[float, float]:
    """How much of `resource` the whole cluster and its largest node have, once fully scaled up."""
    present = [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]
    possible = [
        (has[resource], most) for has, most in _autoscaler_node_types() if has.get(resource)
    ]
    total = max(sum(present), sum(amount * most for amount, most in possible))
    return total, max([*present, *(amount for amount, _ in possible)])


def _autoscaler_node_types() -> list[tuple[Mapping[str, float], float]]:
    """The resources of each kind of node that the autoscaler may add, and how many it may."""
    config = state.state.get_cluster_config()
    return [
        (dict(group.resources), math.inf if group.max_count == -1 else group.max_count)
        for group in (config.node_group_configs if config else ())
        if group.max_count
    ]
