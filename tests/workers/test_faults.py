import os
import random
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
import ray

from tests.toys import Identity
from tests.trainers import epsilons_of, learner_stats, live_actors, same, wait_until


class Faulty(Identity):
    """On a remote worker, `fault` strikes as it is built or at its tenth step."""

    def __init__(self, config):
        super().__init__(config)
        self.fault = config["fault"] if config.worker_index else None
        if self.fault == "cannot start":
            raise OSError("no licence")

    def step(self, action):
        if len(self.actions_seen) == 9 and self.fault == "raises":
            raise KeyError("a bug in step")
        if len(self.actions_seen) == 9 and self.fault == "exits":
            os._exit(1)
        return super().step(action)


@pytest.mark.parametrize("algorithm", ["ppo", pytest.param("impala", marks=pytest.mark.slow)])
def test_a_dead_worker_comes_back_with_weights_filters_and_steps(build, algorithm):
    trainer = build(algorithm, num_workers=2, observation_filter="MeanStdFilter")
    trainer.train()
    ray.kill(trainer.workers.remote_workers()[0])
    local, new, _ = trainer.workers.foreach_policy(
        lambda policy, _: (policy.get_weights(), policy.observation_filter.moments, policy.timestep)
    )
    assert same(local[0], new[0])
    assert (local[1].tolist(), 64) == (new[1].tolist(), new[2])
    gpus = trainer.workers.foreach_worker(lambda _: os.environ.get("CUDA_VISIBLE_DEVICES"))
    assert gpus[1:] == ["", ""]  # neither a replacement nor a first worker sees one
    ray.kill(trainer.workers.remote_workers()[1])
    while (result := trainer.train())["info"]["num_worker_restarts"] < 2:
        pass
    assert result["timesteps_total"] == 64 * result["training_iteration"]


def test_a_hung_worker_is_replaced_and_restarts_are_bounded(build):
    trainer = build("ppo", num_workers=1, worker_timeout_s=3, max_worker_restarts=1)
    trainer.workers.remote_workers()[0].apply.remote(lambda worker: time.sleep(1000))
    result = trainer.train()
    assert (result["info"]["num_worker_restarts"], result["num_healthy_workers"]) == (1, 1)
    ray.kill(trainer.workers.remote_workers()[0])
    with pytest.raises(RuntimeError, match=r"max_worker_restarts \(1\) is used up. worker 1 died"):
        trainer.train()


def test_a_dead_shard_is_replaced_and_refilled(build):
    trainer = build("apex", num_workers=1)
    trained = trainer.train()["info"]["num_steps_trained"]
    ray.kill(trainer.optimizer.shards.group.actors[0])
    trainer.train()
    info = trainer.train()["info"]
    assert info["num_shard_restarts"] == 1
    assert 64 <= info["replay_shard_0"]["rows"] <= 128
    assert info["num_steps_trained"] > trained


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raises", KeyError, "a bug in step"),
        ("cannot start", Exception, "no licence"),
        pytest.param("exits", RuntimeError, "lost 5 times in a row", marks=pytest.mark.slow),
    ],
)
def test_restarts_hide_no_error_and_nothing_is_left_behind(local_ray, build, fault, error, message):
    actors, trainers = live_actors(), []

    def train():
        settings = {"env": Faulty, "env_config": {"fault": fault}, "rollout_fragment_length": 16}
        trainers.append(build("apex", num_workers=1, **settings))
        trainers[0].train()

    with pytest.raises(error, match=message):
        train()
    for trainer in trainers:
        trainer.stop()
    wait_until(lambda: live_actors() <= actors)
    assert "tune_rl-learner" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.slow
def test_twenty_kills_end_in_a_trained_policy(build):
    trainer = build(
        "apex",
        env=Identity,
        num_workers=3,
        num_envs_per_worker=1,
        optimizer={"num_replay_buffer_shards": 2, "max_weight_sync_delay": 32},
        lr=0.003,
        gamma=0.5,
        timesteps_per_iteration=256,
        evaluation_duration=20,
    )
    rng, history = random.Random(0), []
    for _ in range(20):
        epsilons_of(trainer)  # waits for replacements, so that each kill hits a live actor
        actors = [*trainer.workers.remote_workers(), *trainer.optimizer.shards.group.actors]
        killer = threading.Timer(rng.uniform(0, 0.05), ray.kill, [rng.choice(actors)])
        killer.start()
        history.append(trainer.train())
        killer.join()
        history.append(trainer.train())
    assert epsilons_of(trainer) == pytest.approx([0, 0.4, 0.016190862, 0.00065536])
    result = trainer.train()
    assert result["info"]["num_worker_restarts"] + result["info"]["num_shard_restarts"] == 20
    assert [each["timesteps_total"] for each in history] == list(range(256, 256 * 41, 256))
    for series in (
        [each["episodes_total"] for each in history],
        [each["info"]["num_steps_trained"] for each in history],
    ):
        assert series == sorted(series)
    assert (result["score"], learner_stats(result)["cur_lr"]) == (10, 0.003)


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_behind():
    code = """if True:
        from tune_rl import ApexTrainer
        trainer = ApexTrainer(config={"num_workers": 1}, env="CartPole-v1")
        while True:
            print(trainer.train()["timesteps_total"], flush=True)
    """
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as script:
        try:
            while script.stdout.readline().strip() != b"5000":
                assert script.poll() is None
            children = psutil.Process(script.pid).children(recursive=True)
            script.send_signal(signal.SIGINT)
            assert script.wait(60) != 0
        finally:
            script.kill()
    assert len(children) > 3
    wait_until(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
