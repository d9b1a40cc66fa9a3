import pytest
import torch

from tests.trainers import assert_same_update, every_algorithm
from tune_rl import ConfigError


@pytest.mark.parametrize(
    ("algorithm", "model"),
    [
        ("ppo", {}),
        pytest.param("a2c", {"use_lstm": True}, marks=pytest.mark.slow),
        pytest.param("pqn", {}, marks=pytest.mark.slow),
    ],
)
def test_two_gloo_learners_give_the_update_of_one(build, algorithm, model):
    settings = {"backend": "torch", "lr": 0.01, "adam_epsilon": 1e-3, "horizon": 5}
    one, two = (build(algorithm, num_learners=n, model=model, **settings) for n in (1, 2))
    assert_same_update(one, two)


def test_minibatches_are_rounded_down_to_what_learners_can_split(build):
    policy = build("ppo", sgd_minibatch_size=11).get_policy()
    policy.config = policy.config.updated({"num_learners": 3})
    assert policy._minibatches(32, 32).shape == (6, 9)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@every_algorithm
def test_a_gpu_that_is_not_there_fails_at_once(build, algorithm):
    with pytest.raises(ConfigError, match="needs 1 GPUs, but torch has 0"):
        build(algorithm, num_gpus=1)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs 2 GPUs")
def test_two_nccl_learners_give_the_update_of_one(local_ray, build):
    settings = {"backend": "torch", "lr": 0.01, "adam_epsilon": 1e-3}
    assert_same_update(build("ppo", **settings), build("ppo", num_gpus=2, **settings))
