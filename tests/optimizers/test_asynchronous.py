import time

import numpy as np
import psutil
import pytest
import ray

from tests.toys import Identity
from tests.trainers import (
    UNFILTERED,
    epsilons_of,
    learner_stats,
    random_action_rates,
    run_python,
    saved_replay,
)
from tune_rl import APEX_DEFAULT_CONFIG, ApexTrainer, DivergenceError


def slowed(seconds):
    def hook(batches, policies, size):
        time.sleep(seconds)
        return batches

    return hook


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("workers", "epsilons"), [(3, [0.0, 0.4, 0.016190862, 0.00065536]), (0, [0.4])]
)
def test_the_default_config_gives_each_worker_its_epsilon(local_ray, request, workers, epsilons):
    config = APEX_DEFAULT_CONFIG.copy()
    config |= {"num_workers": workers, "timesteps_per_iteration": 1200}
    config["optimizer"]["num_replay_buffer_shards"] = 1
    trainer = ApexTrainer(config=config, env="CartPole-v0")
    request.addfinalizer(trainer.stop)
    assert epsilons_of(trainer) == pytest.approx(epsilons)
    assert trainer.train()["info"]["num_steps_trained"] > 0
    assert epsilons_of(trainer) == pytest.approx(epsilons)


def test_steps_and_the_rate_are_exact_after_each_iteration(build):
    schedule = [[0, 0.2], [30, 0.1], [60, 0.15], [90, 0.001]]
    trainer = build(
        "apex",
        num_workers=1,
        num_envs_per_worker=1,
        rollout_fragment_length=5,
        train_batch_size=10,
        buffer_size=100,
        learning_starts=10,
        optimizer={"max_weight_sync_delay": 10},
        timesteps_per_iteration=10,
        min_iter_time_s=0,
        lr_schedule=schedule,
    )
    for k in range(1, 13):
        result = trainer.train()
        assert result["timesteps_total"] == 10 * k
        rate = np.interp(10 * k, *zip(*schedule, strict=True))
        assert learner_stats(result)["cur_lr"] == pytest.approx(rate)


def test_each_worker_acts_at_random_as_often_as_its_epsilon_also_after_changes(build):
    trainer = build(
        "apex",
        env=Identity,
        num_workers=2,
        lr=0,
        rollout_fragment_length=500,
        training_intensity=0.1,
        exploration_config={"epsilons": [0.8, 0.4, 0.2, 0]},
        config_schedule=[[1, {"exploration_config.epsilons": [0, 0.1, 0.5, 1]}]],
    )
    assert random_action_rates(trainer) == pytest.approx([0.8, 0.4, 0.2, 0], abs=0.05)
    trainer.train(), trainer.train()
    assert random_action_rates(trainer) == pytest.approx([0, 0.1, 0.5, 1], abs=0.05)
    ray.kill(trainer.workers.remote_workers()[1])
    assert random_action_rates(trainer) == pytest.approx([0, 0.1, 0.5, 1], abs=0.05)
    assert trainer.train()["info"]["num_worker_restarts"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("env_delay", "learner_delay"), [(0, 0.004), (0.002, 0)])
def test_training_intensity_holds_whichever_side_is_slow(build, env_delay, learner_delay):
    trainer = build(
        "apex",
        env=Identity,
        env_config={"delay": env_delay},
        before_learn_on_batch=slowed(learner_delay),
        num_workers=2,
        optimizer={"num_replay_buffer_shards": 2, "max_weight_sync_delay": 64},
        training_intensity=6,
        timesteps_per_iteration=1024,
    )
    info = trainer.train()["info"]
    assert info["num_steps_trained"] / info["num_steps_sampled"] == pytest.approx(6, rel=0.02)
    updates, shards = info["num_steps_trained"] // 32, [info[f"replay_shard_{i}"] for i in (0, 1)]
    assert info["learner_queue"] == {"size": 0, "inserts": updates, "discards": 0}
    assert sum(shard["priority_updates"] for shard in shards) == updates
    assert min(shard["rows_added"] for shard in shards) > 200
    assert 2 < info["num_weight_syncs"] <= 1024 / 64


def test_weights_are_put_only_when_changed_and_sent_after_the_delay(build):
    changes = [[192, {"optimizer.max_weight_sync_delay": 0}]]
    settings = {"optimizer": {"max_weight_sync_delay": 10_000}, "config_schedule": changes}
    trainer = build("apex", num_workers=1, learning_starts=128, **settings)
    infos = [trainer.train()["info"] for _ in range(5)]
    assert {(info["num_weight_puts"], info["num_weight_syncs"]) for info in infos[:3]} == {(1, 0)}
    assert infos[4]["num_weight_syncs"] > 0

    idle = build(
        "apex",
        num_workers=1,
        learning_starts=999,
        optimizer={"max_weight_sync_delay": 0},
        **UNFILTERED,
    )
    assert idle.train()["info"]["num_weight_puts"] == 1
    priorities = idle.optimizer.shards.contents()["default_policy"]["priorities"]
    assert len(set(priorities)) > 20  # from the worker, since nothing has been learned


def test_a_full_queue_discards_and_counts_if_asked(build):
    queue = {"discard_queued_samples": True, "learner_queue_size": 1}
    settings = {"training_intensity": None, "before_learn_on_batch": slowed(0.05)}
    info = build("apex", num_workers=1, optimizer=queue, timesteps_per_iteration=512, **settings)
    info = info.train()["info"]
    assert info["learner_queue"]["discards"] > 0
    assert info["learner_queue"]["inserts"] * 32 == info["num_steps_trained"]


@pytest.mark.parametrize("algorithm", ["apex", "impala"])
def test_the_learner_thread_s_error_is_raised_as_itself(build, algorithm):
    model = {"fcnet_activation": "linear"}
    trainer = build(algorithm, num_workers=1, lr=1e30, model=model, timesteps_per_iteration=1e9)
    for _ in range(2):
        with pytest.raises(DivergenceError, match="Training diverged"):
            trainer.train()


@pytest.mark.slow
def test_memory_levels_off_behind_a_slow_learner(build):
    from gymnasium import spaces

    from tests.toys import Noise

    trainer = build(
        "apex",
        env=Noise,
        env_config={"spaces": (spaces.Box(0, 1, (2000,)), spaces.Discrete(2))},
        before_learn_on_batch=slowed(0.01),
        num_workers=2,
        training_intensity=None,
        buffer_size=500,
        timesteps_per_iteration=2000,
    )

    def megabytes_and_objects():
        trainer.train()
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        own = sum(p.memory_info().rss - p.memory_info().shared for p in processes)
        # Each object in the store is alive only while the driver holds a reference to it.
        held = len(ray._private.worker.global_worker.core_worker.get_all_reference_counts())
        return own / 1e6, held

    early = [megabytes_and_objects() for _ in range(3)][-1]
    late = [megabytes_and_objects() for _ in range(6)][-1]  # 750 fragments and 190 MB later
    assert late[0] - early[0] < 30
    assert late[1] - early[1] < 20


@pytest.mark.slow
def test_a_many_worker_checkpoint_acts_without_ray_and_resumes_with_fewer(build, tmp_path):
    many = build("apex", num_workers=2, optimizer={"num_replay_buffer_shards": 2})
    many.train()
    saved = many.save(tmp_path)
    rows = many.optimizer.shards.contents()["default_policy"]
    many.stop()
    code = """
        import sys, tune_rl
        action = tune_rl.load_policy(sys.argv[1]).compute_single_action([0, 0, 0, 0])
        print(action in (0, 1), "ray" in sys.modules)
    """
    assert run_python(code, saved) == "True False"
    for workers in (1, 0):
        fewer = build("apex", num_workers=workers)
        fewer.restore(saved)
        back = saved_replay(fewer)["default_policy"]
        assert np.array_equal(back["priorities"], rows["priorities"])
        assert fewer.train()["timesteps_total"] == 128
