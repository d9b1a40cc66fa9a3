"""Starting, joining and stopping Ray."""

import logging
import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray

from tune_rl._ray import cluster, worker_hook
from tune_rl.errors import ConfigError
from tune_rl.workers import janitor

_NO_CLIENT = (
    "Ray Client (ray://) and the dashboard's address cannot be used: the driver must run on a node "
    "of the cluster. Run there with `--address auto`, or send the command with "
    "`ray job submit --working-dir . -- tune-rl run ...`."
)


def ensure_ray(address: str | None = None) -> bool:
    """Join the Ray that is running or named, changing nothing, or else start a private one.

    Returns whether this call started a cluster.
    """
    if cluster.is_ray_client():
        raise ConfigError(f"address: {_NO_CLIENT}")
    if ray.is_initialized():
        return False
    address = _or_default(address)
    if "://" in address:
        raise ConfigError(f"address: {address!r}: {_NO_CLIENT}")
    if address != "local":
        try:
            ray.init(address=address, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise ConfigError(f"address: cannot join Ray at {address!r}: {error}") from None
        return False
    # Without this, Ray listens on the LAN.
    if os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0":
        cluster.keep_to_loopback()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(address="local", include_dashboard=False, logging_level=logging.ERROR)
    return True


def _or_default(address: str | None) -> str:
    return address or os.environ.get("RAY_ADDRESS") or "local"


@contextmanager
def using_ray(address: str | None) -> Iterator[bool]:
    """`ensure_ray`, undone afterwards. Nothing of a private Ray outlives this block or process."""
    with ExitStack() as stack:
        if ray.is_initialized():
            yield ensure_ray()
            return
        cluster.dump_no_stack_on_sigterm()
        if _or_default(address) == "local":
            _start_private(stack)
            yield True
        else:
            stack.callback(ray.shutdown)
            yield ensure_ray(address)


def _start_private(stack: ExitStack) -> None:
    mark = f"TUNE_RL_CLUSTER_{uuid.uuid4().hex}"
    variables = {
        mark: "1",
        "SPT_NOENV": "1",  # or a worker's process title would overwrite the mark
        cluster.WORKER_HOOK_VARIABLE: f"{worker_hook.__name__}.set_up",
    }
    with ExitStack() as inherited:
        # Slurm and a closing terminal signal every process. Ray's must last until the driver stops.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGHUP})
        inherited.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        command = [sys.executable, "-P", janitor.__file__, mark]
        stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        )
        stack.callback(cluster.kill_own_cluster)
        inherited.enter_context(environment_defaults(variables))
        ensure_ray("local")


@contextmanager
def environment_defaults(variables: dict[str, str]) -> Iterator[None]:
    """Within `with`, sets those of the environment variables that are not set."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def capacity(resource: str) -> tuple[float, float]:
    """How much of `resource` the whole cluster and its largest node have now."""
    present = [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]
    return sum(present), max(present)
