"""Real clusters on loopback. Each runs in a process of its own, apart from the tests' Ray."""

import json
import re
import tempfile
from pathlib import Path

import pytest

from tests.sweep.small import counted_steps
from tests.trainers import run_python
from tune_rl import load_policy
from tune_rl.config import PPOConfig
from tune_rl.workers.cluster import largest_equal_part, usable_cores
from tune_rl.workers.resources import resource_bundles


@pytest.fixture(autouse=True)
def own_ray_folder(monkeypatch):
    """A cluster notes its address there, and a later `ray.init()` would try to join it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # short enough for a socket's path
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield


def test_workers_share_what_the_driver_leaves_and_learners_get_the_gpus():
    def bundles(cpus, **config):
        return resource_bundles(PPOConfig.parse(config), cpus)

    assert bundles(2, num_workers=3) == [{"CPU": 1}, *[{"CPU": 0.33}] * 3]
    assert bundles(64, num_workers=3) == [{"CPU": 1}] * 4
    assert bundles(1, num_workers=3) == [{"CPU": 1}]
    assert bundles(8, num_workers=1, num_gpus=1) == [{"CPU": 1, "GPU": 1}, {"CPU": 1}]
    assert bundles(8, num_gpus=2) == [{"CPU": 1}, *[{"CPU": 1, "GPU": 1}] * 2]


@pytest.mark.parametrize(
    ("nodes", "count", "part"),
    [([2], 3, 2 / 3), ([1, 1], 3, 0.5), ([4, 1], 3, 4 / 3), ([0, 2], 1, 2)],
)
def test_trials_that_share_cores_each_fit_on_one_node(nodes, count, part):
    assert largest_equal_part(nodes, count) == part


def test_a_container_s_quota_limits_the_usable_cores(monkeypatch):
    monkeypatch.setattr("ray._private.utils._get_docker_cpus", lambda: 0.5)
    assert usable_cores() == 1


@pytest.mark.slow
def test_a_private_ray_keeps_to_the_cpu_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        import ray
        from tune_rl.workers.cluster import using_ray

        with using_ray(None):
            print(ray.cluster_resources()["CPU"])
    """
    assert run_python(code).splitlines()[-1] == "1.0"


@pytest.mark.slow
def test_no_sweep_is_kept_in_ray_s_copy_of_a_working_directory(tmp_path):
    """A task runs in the same copy as a job's driver would."""
    (tmp_path / "sweep.yaml").write_text("{algorithm: ppo, env: CartPole-v1, space: {}}")
    code = """
        import sys
        import ray

        @ray.remote
        def in_the_copy():
            from tune_rl import ConfigError, run_sweep
            from tune_rl.sweep.running import default_folder

            lines = [default_folder()]
            for out, changes in (("runs/a", {}), (default_folder(), {"storage": "saved"})):
                try:
                    run_sweep("sweep.yaml", out, progress=False, **changes)
                except ConfigError as error:
                    lines.append(str(error))
            return lines

        copied = {"working_dir": sys.argv[1]}
        ray.init(address="local", num_cpus=1, include_dashboard=False, runtime_env=copied)
        print(*ray.get(in_the_copy.remote()), sep="\\n")
    """
    default, out, storage = run_python(code, tmp_path).splitlines()[-3:]
    assert Path(default).parent == Path.home() / "runs"
    assert re.match("out: runs/a lies in Ray's copy .* Give an absolute path", out)
    assert re.match("storage: .*saved lies in Ray's copy", storage)


@pytest.mark.slow
def test_an_apex_sweep_finishes_although_a_node_is_removed(tmp_path):
    code = """
        import json, sys, threading, ray
        from pathlib import Path
        from ray.cluster_utils import Cluster
        from tests.trainers import small, wait_until
        from tune_rl import run_sweep
        from tune_rl.records.reader import read_journal

        memory, out = {"object_store_memory": 2**28}, Path(sys.argv[1])
        head = {"num_cpus": 2, "include_dashboard": False, **memory}
        cluster = Cluster(True, True, head, shutdown_at_exit=False)
        doomed = cluster.add_node(num_cpus=2, **memory)

        def has_saved():
            started = (out / "journal.jsonl").exists()
            return started and any(t.checkpoints for t in read_journal(out).trials.values())

        def preempt():
            wait_until(has_saved, 300)
            cluster.remove_node(doomed, allow_graceful=False)
            cluster.add_node(num_cpus=2, **memory)
            replaced.set()
            threading.Event().wait()  # Ray ends a node with the thread that started it

        replaced = threading.Event()
        threading.Thread(target=preempt, daemon=True).start()
        config = small("apex", num_workers=2, num_cpus_per_worker=1, env_config={"delay": 0.005})
        sweep = {"algorithm": "apex", "env": "tests.toys:Identity", "timesteps": 3200, "trials": 2}
        del config["env"]
        sweep |= {"config": config, "space": {"lr": {"uniform": [0.001, 0.002]}}}
        try:
            run_sweep(sweep, out, tracking={"mlflow": False})
        finally:
            ray.shutdown()
            cluster.shutdown()
        assert replaced.is_set()
        keys = ("info/num_worker_restarts", "info/num_shard_restarts")
        print(json.dumps([
            [t.status, [r.timesteps for r in t.results], t.retries + sum(map(t.last, keys))]
            for t in read_journal(out).trials.values()
        ]))
    """
    trials = json.loads(run_python(code, tmp_path / "out").splitlines()[-1])
    assert [trial[:2] for trial in trials] == [["finished", list(range(64, 3201, 64))]] * 2
    assert trials[0][2] > 0  # its four bundles needed both nodes


@pytest.mark.slow
def test_a_search_spreads_over_nodes_with_and_without_one_replay(tmp_path):
    code = """
        import json, sys, ray
        from ray.cluster_utils import Cluster
        from tests.sweep.test_sharing import sweep
        from tune_rl import run_sweep

        small = {"num_cpus": 1, "object_store_memory": 2**28}
        cluster = Cluster(True, True, {"include_dashboard": False, **small}, shutdown_at_exit=False)
        cluster.add_node(**small)
        try:
            given = sweep({"env_config": {"count_in": sys.argv[1]}}, max_concurrent_trials=3)
            run_sweep(given, f"{sys.argv[1]}/out", budget=2.5, progress=False)
            apart = {"env": given["env"], "tracking": given["tracking"], "total_timesteps": 30_000}
            run_sweep(apart, f"{sys.argv[1]}/apart", algorithm="ppo", progress=False)
            actors = ray._private.state.actors().values()
        finally:
            ray.shutdown()
            cluster.shutdown()
        print(json.dumps([[each["ActorClassName"], each["Address"]["NodeID"]] for each in actors]))
    """
    actors = json.loads(run_python(code, tmp_path).splitlines()[-1])
    assert [name for name, _ in actors].count("Rounds") == 1
    assert len({node for name, node in actors if name == "DQNTrainer"}) == 2
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["steps_spent"] == counted_steps(tmp_path)
    assert summary["recommendation"]["policy_score"] > 7  # of 10
    assert len({node for name, node in actors if name == "PPOTrainer"}) == 2
    apart = json.loads((tmp_path / "apart" / "summary.json").read_text())
    assert apart["recommendation"]["policy_score"] > 7


@pytest.mark.slow
def test_checkpoints_are_stored_on_s3_and_trials_go_on_from_there(tmp_path):
    code = """
        import os, sys
        os.environ.update(
            AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
        )
        import boto3
        from moto.server import ThreadedMotoServer
        from tests.sweep.small import small_sweep
        from tune_rl import run_sweep
        from tune_rl.sweep import extend_sweep

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        address = "{}:{}".format(*server.get_host_and_port())
        s3 = boto3.client("s3", endpoint_url=f"http://{address}")
        s3.create_bucket(Bucket="sweeps")
        storage = f"s3://sweeps/rl?scheme=http&region=us-east-1&endpoint_override={address}"
        run_sweep(small_sweep(trials=2, storage=storage, tracking={}), sys.argv[1])
        best = extend_sweep(sys.argv[1], 500, top=1)["best"]
        keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket="sweeps")["Contents"]]
        print(best["checkpoint"][:14], sum(key.endswith("manifest.json") for key in keys) >= 2)
        server.stop()
    """
    assert run_python(code, tmp_path).splitlines()[-1] == "s3://sweeps/rl True"
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert sorted(trial["timesteps_total"] for trial in summary["trials"]) == [400, 500]
    assert not list(tmp_path.glob("trials/*/checkpoint_*"))
    assert list(tmp_path.glob("mlartifacts/**/checkpoints/best/manifest.json"))
    assert load_policy(tmp_path / "best").compute_single_action([0] * 4) in (0, 1)


@pytest.mark.slow
def test_a_node_that_lacks_the_folder_and_another_version_of_ray_are_named(tmp_path):
    code = """
        import os, sys, ray
        from pathlib import Path
        from ray.cluster_utils import Cluster
        from tune_rl import ConfigError
        from tune_rl.workers.cluster import ensure_ray, nodes_without

        small = {"num_cpus": 1, "object_store_memory": 2**28}
        cluster = Cluster(True, False, {"include_dashboard": False, **small})
        try:
            cluster.add_node(**small)
            version, ray.__version__ = ray.__version__, "2.0.1"
            try:
                ensure_ray(cluster.address)
            except ConfigError as error:
                print(error)
            ray.__version__ = version
            ensure_ray(cluster.address)
            only_here = Path(f"/proc/self/task/{os.getpid()}")
            print(len(nodes_without(only_here)), len(nodes_without(Path(sys.argv[1]))))
        finally:
            ray.shutdown()
            cluster.shutdown()
    """
    *_, mismatch, lacking = run_python(code, tmp_path).splitlines()
    assert re.match(r"address: the cluster runs Ray 2\.\d+.*, and this is Ray 2\.0\.1 on", mismatch)
    assert lacking == "1 0"
