"""A sweep probes each task once, and saves what it found."""

import json
from pathlib import Path

import pytest

from tests.sweep.small import Sign, counted_steps
from tune_rl import ConfigError
from tune_rl.records.files import read_saved
from tune_rl.sampling.probe import EnvFacts
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import read_plan


class Logged(Sign):
    """Notes each copy that is built, in whichever process."""

    def __init__(self, config):
        super().__init__(config)
        with Path(config["count_in"], "builds").open("a") as log:
            log.write(".")


def logged_sweep(folder, **settings):
    config = {"env_config": {"count_in": str(folder)}}
    return {"env": f"{__name__}:Logged", "config": config} | settings


def test_all_algorithms_and_tests_share_a_few_copies(tmp_path):
    plan = read_plan(logged_sweep(tmp_path), {}, for_forecast=True)
    assert len(plan.settings.algorithms) > 2
    # One for the spaces, two that may disturb each other, and one in a process of its own.
    assert len((tmp_path / "builds").read_text()) == 4
    assert plan.test_steps == counted_steps(tmp_path) == 1000 + 3 * 20 + 1


def test_the_facts_of_each_task_are_saved(tmp_path):
    tasks = [{"env": f"{__name__}:Logged", "env_config": {"count_in": str(tmp_path)}}]
    plan = read_plan({"tasks": [*tasks, {"env": "CartPole-v1"}], "timesteps": 4000}, {})
    saved = Plan.from_dict(json.loads(json.dumps(plan.to_dict())))
    assert saved.env_facts == [
        EnvFacts(needs_processes=False, steps=counted_steps(tmp_path)),
        EnvFacts(time_limit=500),
    ]
    assert saved.facts().step_seconds == plan.facts().step_seconds > 0


def test_no_step_is_taken_that_nothing_needs():
    assert read_plan({"algorithm": "ppo", "env": "CartPole-v1", "trials": 2}, {}).test_steps == 0


def test_the_facts_of_an_earlier_release_hold_for_all_tasks(tmp_path):
    saved = json.loads((Path(__file__).parents[1] / "format_2" / "a2c" / "sweep.json").read_text())
    (tmp_path / "sweep.json").write_text(
        json.dumps(saved | {"env_processes": True, "test_steps": 13})
    )
    plan = Plan.from_dict(read_saved(tmp_path))
    assert (plan.facts(2).needs_processes, plan.test_steps) == (True, 13)
    assert plan.typical_config["env_processes"] is True


def test_a_file_may_leave_the_algorithm_to_the_search():
    sweep = {"env": "CartPole-v1", "config": {"horizon": 100}, "timesteps": 4000}
    assert read_plan(sweep, {}) == read_plan(sweep | {"algorithm": "auto"}, {})
    with pytest.raises(ConfigError, match="algorithm: name one"):
        read_plan(sweep | {"searcher": "optuna"}, {})
