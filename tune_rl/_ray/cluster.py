"""What Ray has no public way to set, or to tell, about a cluster."""

import json
import re
import time
from typing import Any

from ray._private import ray_constants, utils, worker
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import _internal_kv_get
from ray.util import client

# Names a function that each worker process calls first. The public way, a runtime environment,
# would leave the workers that Ray starts in advance unused.
WORKER_HOOK_VARIABLE: str = ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR


def keep_to_loopback() -> None:
    """As `RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0` does, which Ray reads only as it is imported."""
    ray_constants.ENABLE_RAY_CLUSTER = False


def keep_to_this_python() -> None:
    """Under `uv run`, Ray would upload the folder and have uv install it anew for each worker."""
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False


def dump_no_stack_on_sigterm() -> None:
    """As `RAY_DISABLE_FAILURE_SIGNAL_HANDLER=1` does, which is likewise read on import."""
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True


def container_cores() -> int:
    """The machine's cores, or a container's quota rounded down."""
    return int(utils.get_num_cpus(override_docker_cpu_warning=True))


def is_ray_client() -> bool:
    return bool(client.ray.is_connected())


def kill_own_cluster() -> None:
    """`ray.shutdown`, without the second that it gives each process to heed SIGTERM."""
    node, worker._global_node = worker._global_node, None
    worker.shutdown()
    if node:
        node.destroy_external_storage()
        node.kill_all_processes(check_alive=False, allow_graceful=False)


def has_autoscaler(patience_s: float = 0.0) -> bool:
    """Whether nodes may be added on demand. A new cluster needs some seconds to tell."""
    node: Any = worker.global_worker.node
    if node.is_head():  # `ray.init` started it
        return False
    if is_autoscaler_v2(fetch_from_server=True):
        return True
    deadline = time.monotonic() + patience_s
    while not (types := _reported_node_types()) and time.monotonic() < deadline:
        time.sleep(0.2)
    # The first autoscaler runs on every cluster. With no config, it names a type after each node.
    return any(not re.fullmatch("node_[0-9a-f]{56}", name) for name in types)


def _reported_node_types() -> list[str]:
    status = json.loads(_internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS) or "{}")
    return list(status.get("autoscaler_report", {}).get("node_type_mapping", {}).values())


def autoscaler_refuses() -> bool:
    """Whether it finds a placement group impossible, and adds no node. Only version 2 tells."""
    driver: Any = worker.global_worker
    messages: Any = autoscaler_pb2
    reply = driver.gcs_client.get_cluster_status(timeout_s=30)
    state = messages.GetClusterStatusReply.FromString(reply).autoscaling_state
    is_adding = state.pending_instance_requests or state.pending_instances
    return bool(state.infeasible_gang_resource_requests and not is_adding)
