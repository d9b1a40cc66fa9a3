"""What Ray has no public way to set, or to tell, about a cluster."""

import math
from collections.abc import Mapping

from ray._private import ray_constants, state


def keep_to_loopback() -> None:
    """As `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0` does, which Ray reads only as it is imported."""
    ray_constants.ENABLE_RAY_CLUSTER = False


def autoscaler_node_types() -> list[tuple[Mapping[str, float], float]]:
    """The resources of each kind of node that the autoscaler may add, and how many it may."""
    config = state.state.get_cluster_config()
    return [
        (dict(group.resources), math.inf if group.max_count == -1 else group.max_count)
        for group in (config.node_group_configs if config else ())
        if group.max_count
    ]
