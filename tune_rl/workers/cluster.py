"""Starting, joining and stopping Ray."""

import atexit
import heapq
import logging
import os
import re
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tune_rl._ray import cluster, worker_hook
from tune_rl.errors import ConfigError
from tune_rl.workers import janitor

_PROVIDER_FILE = "ray_bootstrap_config.yaml"
_NO_CLIENT = (
    "Ray Client (ray://) and the dashboard's address cannot be used: the driver must run on a node "
    "of the cluster. Run there with `--address auto`, or send the command with "
    "`ray job submit --working-dir . -- tune-rl run ... --out /a/lasting/folder`."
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
        except RuntimeError as error:
            if not (versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))):
                raise
            theirs, ours = (f"Ray {of_ray} on Python {python}" for of_ray, python in versions)
            raise ConfigError(
                f"address: the cluster runs {theirs}, and this is {ours}. Install the same here."
            ) from None
        return False
    # Without this, Ray listens on the LAN.
    if os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0") == "0":
        cluster.keep_to_loopback()
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    cluster.keep_to_this_python()
    hook = {cluster.WORKER_HOOK_VARIABLE: f"{worker_hook.__name__}.set_up"}
    with environment_defaults(hook), _home_for_ray():
        ray.init(
            address="local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            logging_level=logging.ERROR,
        )
    return True


def usable_cores() -> int:
    """The cores that CPU affinity (taskset, Slurm) and a container's quota leave this process."""
    cores = cluster.container_cores()
    if hasattr(psutil.Process, "cpu_affinity"):  # macOS has none
        cores = min(cores, len(psutil.Process().cpu_affinity()))
    return max(cores, 1)


@contextmanager
def _home_for_ray() -> Iterator[None]:
    """Unless its home has a certain file, Ray asks cloud metadata addresses where it runs.

    No setting stops that, so its processes start with another home. `worker_hook` gives workers
    the user's back.
    """
    home, name = Path.home(), worker_hook.HOME_VARIABLE
    if (home / _PROVIDER_FILE).exists():
        yield
        return
    other = Path(tempfile.mkdtemp(prefix="tune-rl-home-"))
    atexit.register(shutil.rmtree, other, ignore_errors=True)
    (other / _PROVIDER_FILE).write_text("{}")
    kept = {worker_hook.REAL_HOME_VARIABLE: str(home), "PYTHONUSERBASE": site.getuserbase()}
    if (token := home / ".ray" / "auth_token").exists():
        kept["RAY_AUTH_TOKEN_PATH"] = str(token)
    elif "RAY_AUTH_TOKEN_PATH" not in os.environ:  # for good, since Ray reads it once a process
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with environment_defaults(kept):
        os.environ[name] = str(other)
        try:
            yield
        finally:
            os.environ[name] = str(home)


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
    }
    with ExitStack() as inherited:
        # Slurm and a closing terminal signal every process. Ray's must last until the driver stops.
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, worker_hook.STOP_SIGNALS)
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
    present = on_each_node(resource)
    return sum(present), max(present)


def on_each_node(resource: str) -> list[float]:
    return [node["Resources"].get(resource, 0) for node in ray.nodes() if node["Alive"]]


def largest_equal_part(nodes: Sequence[float], count: int) -> float:
    """The most that each of `count` trials can have, if none spans two nodes."""
    parts = (size / trials for size in nodes for trials in range(1, count + 1))
    return heapq.nlargest(count, parts)[-1]


def nodes_without(path: Path) -> list[str]:
    """The addresses of the other nodes that do not see this file or folder."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    look: Any = ray.remote(num_cpus=0)(lambda name: os.path.exists(name))
    answers = [
        look.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        ).remote(str(path))
        for node in others
    ]
    seen = ray.get(answers)
    return [node["NodeManagerAddress"] for node, sees in zip(others, seen, strict=True) if not sees]
