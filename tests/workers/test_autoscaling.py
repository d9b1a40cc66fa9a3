"""Ray's own autoscalers, both versions, with nodes that are processes on loopback."""

import contextlib
import ipaddress
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.sweep.small import small_sweep
from tests.tracking.servers import free_port
from tests.trainers import run_python, wait_until
from tune_rl.records.reader import read_journal

pytestmark = pytest.mark.slow

HEAD_ID = "f" * 51 + "00000"  # what the fake provider expects
MEMORY = 2**27


def cluster_config(address):
    def node_type(most, **resources):
        resources["object_store_memory"] = MEMORY
        return {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}

    return {
        "cluster_name": "test",
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,  # or it would log in to each new node
            "disable_launch_config_check": True,
        },
        "max_workers": 2,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": node_type(0, CPU=0),
            "cpu": node_type(1, CPU=2),
            "gpu": node_type(1, CPU=1, GPU=1),
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "initialization_commands": [],
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "head_start_ray_commands": [],
        "worker_start_ray_commands": [],
        "idle_timeout_minutes": 60,
    }


@contextlib.contextmanager
def empty_cluster(version, monkeypatch):
    """The address of a head with no CPUs. Ray's AutoscalingCluster would stop every other Ray."""
    port = free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short enough for a socket's path
        config = Path(folder, "cluster.json")
        config.write_text(json.dumps(cluster_config(f"127.0.0.1:{port}")))
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        variables = ["RAY_FAKE_CLUSTER=1", "AUTOSCALER_UPDATE_INTERVAL_S=1"]
        if version == 2:
            variables += ["RAY_enable_autoscaler_v2=1", f"RAY_CLOUD_INSTANCE_ID={HEAD_ID}"]
        command = [
            *("env", *variables, sys.executable, "-m", "ray.scripts.scripts", "start", "--head"),
            *("--block", "--num-cpus=0", f"--port={port}", "--include-dashboard=false"),
            *(f"--object-store-memory={MEMORY}", f"--autoscaling-config={config}"),
            *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
        ]
        head = psutil.Popen(command, start_new_session=True)
        try:
            noted = Path(folder, "ray", "ray_current_cluster")
            wait_until(lambda: noted.exists() or head.poll() is not None, 300)
            yield f"127.0.0.1:{port}"
            assert all(map(is_on_loopback, head.children(recursive=True)))
        finally:
            for process in [head, *head.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            head.wait()


def is_on_loopback(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        ends = [
            end for each in process.net_connections() for end in (each.laddr, each.raddr) if end
        ]
        return all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    return True


def run_on(address, out, config):
    file = out.with_suffix(".json")
    file.write_text(json.dumps(small_sweep(config, trials=1, timesteps=100, max_retries=0)))
    command = [sys.executable, "-m", "tune_rl.cli", "run", file, "--out", out, "--address", address]
    return subprocess.run(command, capture_output=True, text=True, timeout=400)


def test_a_sweep_scales_a_cluster_up_from_zero_and_says_what_it_waits_for(tmp_path, monkeypatch):
    with empty_cluster(1, monkeypatch) as address:
        done = run_on(address, tmp_path / "out", {"num_workers": 1})
    assert done.returncode == 0, done.stderr
    assert "waiting for nodes: t000 needs 2 CPUs, and the cluster has 0 CPUs" in done.stderr
    assert "autoscaler +" not in done.stdout + done.stderr


def test_version_2_adds_a_gpu_and_tells_what_it_can_never_add(tmp_path, monkeypatch):
    with empty_cluster(2, monkeypatch) as address:
        one = run_on(address, tmp_path / "one", {"num_gpus": 1})
        too_many = run_on(address, tmp_path / "too many", {"num_cpus_for_driver": 8})
    assert "t000 needs 1 CPU and 1 GPU, and the cluster has 0 CPUs and 0 GPUs" in one.stderr
    trial = read_journal(tmp_path / "one").trials["t000"]
    # The trial got its node, whose GPU is real only on a machine that has one.
    assert trial.status == "finished" or "torch has 0 available" in trial.cause
    assert too_many.returncode == 2
    assert "t000 needs 8 CPUs, and the cluster has 1 CPU. Its autoscaler's" in too_many.stderr


def test_a_ray_client_address_is_refused_with_what_to_do(tmp_path):
    code = """
        import sys
        from tests.sweep.small import small_sweep
        from tune_rl import ConfigError, run_sweep

        try:
            run_sweep(small_sweep(), sys.argv[1], address=f"ray://127.0.0.1:{sys.argv[2]}")
        except ConfigError as error:
            print(error)
    """
    assert "ray job submit" in run_python(code, tmp_path, free_port())
    assert not (tmp_path / "sweep.json").exists()
