import numpy as np
import pytest
import torch

from tests.toys import Identity
from tests.trainers import every_algorithm, learner_stats, weights_of
from tune_rl import ConfigError, load_policy


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPUs")


def assert_same_update(one, several):
    first, second = learner_stats(one.train()), learner_stats(several.train())
    assert second == pytest.approx(first, rel=1e-3, abs=1e-6)
    for name, expected in weights_of(one).items():
        np.testing.assert_allclose(weights_of(several)[name], expected, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    ("algorithm", "model"),
    [("ppo", {}), pytest.param("a2c", {"use_lstm": True}, marks=pytest.mark.slow)],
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


def test_workers_see_no_gpu(build):
    import os

    workers = build("ppo", num_workers=1).workers
    assert workers.foreach_worker(lambda _: os.environ.get("CUDA_VISIBLE_DEVICES"))[1] == ""


@needs_gpus(1)
@every_algorithm
def test_a_gpu_gives_the_update_of_the_cpu_and_its_checkpoint_loads(build, tmp_path, algorithm):
    settings = {"env": Identity, "backend": "torch", "adam_epsilon": 1e-3}
    on_gpu = build(algorithm, num_gpus=1, **settings)
    assert on_gpu.get_policy().learner.params.is_cuda
    assert_same_update(build(algorithm, **settings), on_gpu)
    assert load_policy(on_gpu.save(tmp_path)).compute_single_action(1) == on_gpu.compute_action(1)


@needs_gpus(2)
def test_two_nccl_learners_give_the_update_of_one(local_ray, build):
    settings = {"backend": "torch", "lr": 0.01, "adam_epsilon": 1e-3}
    assert_same_update(build("ppo", **settings), build("ppo", num_gpus=2, **settings))
