import pytest

from tests.toys import Aim, Identity, Pair, Recall
from tests.trainers import ACTOR_CRITIC, every_algorithm, every_backend, quick, reaches
from tune_rl import get_trainer


@every_backend
def test_each_algorithm_learns_the_identity(build, algorithm, backend):
    assert reaches(build(algorithm, env=Identity, backend=backend, **quick(algorithm)), 10, 5000)


@pytest.mark.slow
@every_algorithm
def test_each_algorithm_learns_two_policies_with_remote_workers(build, algorithm):
    settings = {"multiagent": {"policies": ["left", "right"]}, **quick(algorithm)}
    workers = 1 if algorithm in ("rainbow", "a2c") else 2  # these two share DQN's and PPO's loops
    assert reaches(build(algorithm, env=Pair, num_workers=workers, **settings), 30, 10_000)


@pytest.mark.parametrize("backend", ["compiled", "torch"])
@pytest.mark.parametrize("algorithm", ACTOR_CRITIC)
def test_continuous_actions_are_learned(build, algorithm, backend):
    settings = quick(algorithm) | {"observation_filter": "MeanStdFilter", "backend": backend}
    assert reaches(build(algorithm, env=Aim, **settings), -0.1, 20_000)


@pytest.mark.parametrize("algorithm", ACTOR_CRITIC)
def test_an_lstm_remembers_what_an_mlp_cannot(build, algorithm):
    settings = {"env": Recall, "lr": 0.01, "evaluation_duration": 60, "entropy_coeff": 0.02}
    settings |= {"num_envs_per_worker": 8, "timesteps_per_iteration": 512, "train_batch_size": 64}
    assert reaches(build(algorithm, model={"use_lstm": True}, **settings), 1, 20_000)
    assert not reaches(build(algorithm, **settings), 0.85, 20_000)


def test_apex_takes_rainbow_s_options(build):
    trainer = build("apex", env=Identity, noisy=True, **quick("rainbow"))
    assert reaches(trainer, 10, 5000)


@pytest.mark.slow
@pytest.mark.timeout(1800)  # Rainbow runs on torch
@every_algorithm
def test_the_defaults_learn_cartpole(local_ray, algorithm):
    trainer = get_trainer(algorithm)({"seed": 0}, env="CartPole-v1")
    try:
        assert reaches(trainer, 475, 1_000_000)
    finally:
        trainer.stop()
