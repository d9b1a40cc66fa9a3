"""Starting or joining Ray, and how large its cluster can become."""

import logging
import os

import ray

from tune_rl._ray.cluster import autoscaler_node_types, keep_to_loopback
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
    # Without this, Ray listens on the LAN.
    if os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0":
        keep_to_loopback()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
    return True


def capacity(resource: str) -> tuple[float, float]:
    """How much of `resource` the whole cluster and its largest node have, once fully scaled up."""
    present = [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]
    possible = [(has[resource], most) for has, most in autoscaler_node_types() if has.get(resource)]
    total = max(sum(present), sum(amount * most for amount, most in possible))
    return total, max([*present, *(amount for amount, _ in possible)])
