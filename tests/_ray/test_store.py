import ray
from ray import tune

from tests.toys import Identity
from tune_rl._ray import store


def test_a_value_reaches_another_process(local_ray):
    store.put("tests:adder", lambda number: number + 1)
    read = ray.remote(lambda: (store.get("tests:adder")(2), store.get("tests:absent")))
    assert ray.get(read.remote()) == (3, None)


def test_an_environment_that_was_registered_with_tune_is_found(local_ray):
    tune.register_env("known_to_tune", Identity)
    assert store.tune_env_creator("known_to_tune") is Identity
    assert store.tune_env_creator("CartPole-v1") is None
