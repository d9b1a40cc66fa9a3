import numpy as np
import pytest
import ray

from tests.toys import Identity
from tests.trainers import learner_stats, same, weights_of
from tune_rl import ConfigWarning


def test_the_train_batch_is_standardised_hooked_and_split_into_epochs(build):
    seen = []

    def hook(batches, policies):
        seen.append(batches["default_policy"]["advantages"])
        return batches

    trainer = build("ppo", postprocess_batch=hook, num_sgd_iter=3)
    info = trainer.train()["info"]
    assert [len(advantages) for advantages in seen] == [32, 32]
    assert (seen[0].mean(), seen[0].std()) == pytest.approx((0, 1), abs=1e-5)
    assert trainer.get_policy().num_updates == 2 * 3 * 2
    assert (info["num_steps_sampled"], info["num_steps_trained"]) == (64, 64)
    assert all(info[f"{name}_time_ms"] > 0 for name in ("sample", "load", "grad"))
    epochs = trainer.get_policy()._minibatches(32, 32).reshape(3, 32)
    assert (np.sort(epochs) == np.arange(32)).all()
    assert len(np.unique(epochs, axis=0)) == 3


def test_a_batch_over_twice_the_size_gets_a_notice(build):
    with pytest.warns(ConfigWarning, match="took in 80 steps, over twice train_batch_size"):
        build("ppo", rollout_fragment_length=40).train()


def test_replay_waits_anneals_beta_and_updates_the_target_on_time(build):
    beta = {"final_prioritized_replay_beta": 1, "prioritized_replay_beta_annealing_timesteps": 640}
    trainer = build("dqn", learning_starts=128, target_network_update_freq=32, **beta)
    infos = [trainer.train()["info"] for _ in range(3)]
    assert [info["num_steps_trained"] for info in infos] == [0, 64, 320]
    assert [info["num_target_updates"] for info in infos] == [0, 1, 3]
    assert [info["prioritized_replay_beta"] for info in infos] == pytest.approx([0.4, 0.46, 0.7])
    assert all(infos[-1][f"{name}_time_ms"] > 0 for name in ("sample", "replay", "grad"))


def test_priorities_are_absolute_td_errors_of_the_hooked_batch(build):
    def hook(batches, policies, size):
        batches["default_policy"]["rewards"][:] = -1000
        return batches

    trainer = build("dqn", before_learn_on_batch=hook, lr=0)
    assert learner_stats(trainer.train())["total_loss"] > 10
    priorities = trainer.optimizer.replay.contents()["default_policy"]["priorities"]
    assert priorities.max() == pytest.approx(1000, abs=2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"actions": [7]}, "'actions' must count from 0"),
        ({"obs": [[0, 0]]}, r"'obs' has shape \(1, 2\), not \(1, 4\)"),
        ({"rewards": [1, 2]}, "'rewards' has shape"),
    ],
)
def test_a_caller_s_batch_is_learned_once_or_refused(build, damage, message):
    trainer = build("dqn")
    batch = {"obs": [[0] * 4], "new_obs": [[1] * 4], "actions": [1], "rewards": [1], "dones": [1]}
    before = weights_of(trainer)
    with pytest.raises(ValueError, match=message):
        trainer.optimizer.learn_on_batch(batch | damage)
    assert same(before, weights_of(trainer))
    trainer.optimizer.learn_on_batch(batch)
    assert not same(before, weights_of(trainer))
    assert trainer.get_policy().num_updates == trainer.optimizer.num_steps_trained == 1


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_remote_workers_get_weights_and_filters_and_all_are_counted(build, algorithm):
    trainer = build(algorithm, num_workers=2, env=Identity, observation_filter="MeanStdFilter")
    for _ in range(5):
        result = trainer.train()
    assert result["episodes_total"] == 320 / 10
    assert all(value > 0 for value in result["info"]["return_per_worker"].values())
    local, *remote = trainer.workers.foreach_policy(lambda policy, _: policy.get_state())
    assert local["filters/observation"][0, 0] == 320 + 4  # and each environment's first
    shared = [name for name in local if name.startswith(("weights", "filters"))]
    assert all(np.array_equal(local[name], state[name]) for state in remote for name in shared)

    worker = trainer.workers.remote_workers()[0]
    for offset, pack in enumerate([lambda weights: weights, ray.put]):
        weights = {name: array + offset + 1 for name, array in weights_of(trainer).items()}
        worker.set_weights.remote(pack({"default_policy": weights}))
        assert same(ray.get(worker.get_weights.remote())["default_policy"], weights)


def test_a_slow_worker_does_not_set_the_pace(build):
    env_config = {"delay": 0.002, "slow_worker": 2, "slowdown": 10}
    settings = {"env": Identity, "env_config": env_config, "evaluation_interval": None}
    settings |= {"num_workers": 2, "train_batch_size": 256, "timesteps_per_iteration": 1024}
    trainer = build("ppo", straggler_mitigation=True, **settings)
    assert trainer.train()["timesteps_total"] == 1024
    _, fast, slow = trainer.workers.foreach_worker(
        lambda worker: sum(len(env.actions_seen) for env in worker.envs)
    )
    assert fast > 3 * slow
