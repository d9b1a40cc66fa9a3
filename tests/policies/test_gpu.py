"""Learning on one GPU. None of these tests starts Ray."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.toy_models import DropoutModel, ScanningModel, TinyModel
from tests.toys import Aim, Identity, Noise, Pair, Recall
from tests.trainers import assert_same_update, every_algorithm, quick, reaches, same, weights_of
from tune_rl import load_policy

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.filterwarnings("error::UserWarning:torch"),
]

PIXELS = {"spaces": (spaces.Box(0, 255, (10, 10, 3), np.uint8), spaces.Discrete(3))}
MODELS = {
    "gaussian": ("ppo", {"env": "Pendulum-v1"}),
    "ppo-lstm": ("ppo", {"model": {"use_lstm": True}}),
    "pqn-lstm": ("pqn", {"model": {"use_lstm": True}}),
    "impala-lstm": ("impala", {"model": {"use_lstm": True}}),
    "ppo-pixels": ("ppo", {"env": Noise, "env_config": PIXELS}),
    "dqn-pixels": ("dqn", {"env": Noise, "env_config": PIXELS}),
    "custom": ("dqn", {"model": {"custom_model": TinyModel}}),
    "ppo-custom-gru": ("ppo", {"model": {"custom_model": ScanningModel}}),
    "dqn-custom-gru": ("dqn", {"model": {"custom_model": ScanningModel}}),
}


@pytest.fixture
def exact(monkeypatch):
    """By default cuDNN rounds its inputs to TF32's ten bits."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return {"backend": "torch", "adam_epsilon": 1e-3}


@every_algorithm
def test_a_gpu_gives_the_update_of_the_cpu_and_its_checkpoint_loads(
    build, exact, tmp_path, algorithm
):
    on_gpu = build(algorithm, env=Identity, num_gpus=1, **exact)
    assert on_gpu.get_policy().network.params.is_cuda
    assert_same_update(build(algorithm, env=Identity, **exact), on_gpu)
    assert load_policy(on_gpu.save(tmp_path)).compute_single_action(1) == on_gpu.compute_action(1)


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_gets_the_update_of_the_cpu(build, exact, name):
    algorithm, settings = MODELS[name]
    assert_same_update(*(build(algorithm, num_gpus=n, **settings, **exact) for n in (0, 1)))


@pytest.mark.parametrize("algorithm", ["dqn", "ppo"])
@pytest.mark.parametrize("saved_on_gpu", [False, True])
def test_training_goes_on_from_a_checkpoint_of_the_other_device(
    build, exact, tmp_path, algorithm, saved_on_gpu
):
    donor = build(algorithm, num_gpus=int(saved_on_gpu), **exact)
    donor.train()
    saved = donor.save(tmp_path)
    heirs = [build(algorithm, num_gpus=n, seed=1, **exact) for n in (0, 1)]
    for heir in heirs:
        heir.restore(saved)
        assert same(weights_of(heir), weights_of(donor))
    assert_same_update(*heirs)


def test_dropout_follows_the_trial_s_seed_and_leaves_torch_s_generator_alone(build):
    def trained(global_seed):
        torch.cuda.manual_seed(global_seed)
        before = torch.cuda.get_rng_state()
        trainer = build("ppo", num_gpus=1, model={"custom_model": DropoutModel})
        trainer.train()
        return weights_of(trainer), torch.equal(before, torch.cuda.get_rng_state())

    (first, untouched), (second, _) = trained(1), trained(2)
    assert same(first, second)
    assert untouched


@every_algorithm
def test_each_algorithm_learns_two_policies_on_a_gpu(build, algorithm):
    settings = {"multiagent": {"policies": ["left", "right"]}, **quick(algorithm)}
    assert reaches(build(algorithm, env=Pair, num_gpus=1, **settings), 30, 10_000)


def test_continuous_actions_are_learned_on_a_gpu(build):
    settings = quick("ppo") | {"observation_filter": "MeanStdFilter"}
    assert reaches(build("ppo", env=Aim, num_gpus=1, **settings), -0.1, 20_000)


def test_an_lstm_learns_to_remember_on_a_gpu(build):
    settings = {"env": Recall, "lr": 0.01, "evaluation_duration": 60, "entropy_coeff": 0.02}
    settings |= {"num_envs_per_worker": 8, "timesteps_per_iteration": 512, "train_batch_size": 64}
    assert reaches(build("ppo", model={"use_lstm": True}, num_gpus=1, **settings), 1, 20_000)
