import re

import pytest

from tune_rl import get_trainer
from tune_rl.sweep import check_sweep
from tune_rl.sweep.disk import describe_disk
from tune_rl.sweep.file.reading import read_plan


def forecast_and_checkpoint(folder, algorithm, config, **settings):
    sweep = {"algorithm": algorithm, "env": "Acrobot-v1", "timesteps": 4000, "trials": 10}
    space = {"lr": {"loguniform": [1e-4, 1e-3]}}
    plan = read_plan(sweep | {"config": config, "space": space} | settings, {})
    [line] = describe_disk(plan, at_once=2)
    units = {"kB": 1e3, "MB": 1e6}
    sizes = [float(count) * units[unit] for count, unit in re.findall(r"([\d.]+) (.B)", line)]
    trainer = get_trainer(algorithm)(config=plan.typical_config)
    trainer.train()
    trainer.save(folder)
    trainer.stop()
    return sizes, {file.name: file.stat().st_size for file in folder.glob("*/*")}


def test_the_forecast_counts_the_replays_of_running_trials_and_of_the_best(tmp_path):
    config = {"learning_starts": 3990, "timesteps_per_iteration": 4000, "evaluation_duration": 1}
    (during, after), files = forecast_and_checkpoint(tmp_path, "dqn", config)
    replay = sum(size for name, size in files.items() if "replay" in name)
    policies = 2 * 10 * (sum(files.values()) - replay)
    assert during == pytest.approx((2 * 3 + 6) * replay + policies, rel=0.25)
    assert after == pytest.approx(3 * replay + policies, rel=0.25)


def test_without_replay_it_counts_the_policies(tmp_path):
    config = {"train_batch_size": 64, "evaluation_duration": 1}
    [total], files = forecast_and_checkpoint(tmp_path, "ppo", config)
    assert total == pytest.approx(2 * 10 * sum(files.values()), rel=0.25)


def test_a_check_shows_the_disk_and_only_the_cores_of_a_container(brief_forecast, monkeypatch):
    monkeypatch.setattr("ray._private.utils._get_docker_cpus", lambda: 1)
    checked = check_sweep({"algorithm": "ppo", "env": "CartPole-v1", "trials": 2})
    text = "\n".join(checked["forecast"]["lines"])
    assert "Disk: about" in text
    assert "this machine's 1 cores" in text
