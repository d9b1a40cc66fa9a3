import ray

from tests.trainers import run_python
from tune_rl._ray.cluster import has_autoscaler


def test_a_local_cluster_has_no_autoscaler_for_the_driver_or_for_a_trial(local_ray):
    assert not has_autoscaler()
    assert not ray.get(ray.remote(lambda: has_autoscaler(patience_s=60)).remote())


def test_ray_s_address_is_loopback_also_if_it_was_imported_first():
    code = """
        import ray
        from ray._private import ray_constants
        from tune_rl._ray.cluster import keep_to_loopback

        assert not ray_constants.ENABLE_RAY_CLUSTER  # the tests' variable sets this very switch
        ray_constants.ENABLE_RAY_CLUSTER = True
        keep_to_loopback()
        assert not ray_constants.ENABLE_RAY_CLUSTER
        print(ray.util.get_node_ip_address())
    """
    assert run_python(code) == "127.0.0.1"
