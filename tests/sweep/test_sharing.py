"""Sweeps whose configs learn from one replay, and the forecast of a sweep's cost."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import ray
from gymnasium import spaces

from tests.sweep.small import counted_steps
from tests.trainers import CONTINUOUS
from tune_rl import ConfigError, StorageError, load_policy, load_sweep, run_sweep
from tune_rl.algorithms.lookup import config_class
from tune_rl.config import DQNConfig
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.observations import ObservationEncoder
from tune_rl.optimizers.shared_replay import SharedReplayView
from tune_rl.records.reader import read_journal
from tune_rl.replay.buffer import PrioritizedReplayBuffer
from tune_rl.replay.shared import SharedRows
from tune_rl.sweep import check_sweep, confirm_sweep, resume_sweep
from tune_rl.sweep.file.plan import Plan
from tune_rl.sweep.file.reading import read_plan
from tune_rl.sweep.forecast import overhead_seconds
from tune_rl.workers.shared_replay import running_rounds

LAYOUT = ObservationEncoder(spaces.Box(-9, 9, (4,)))

STEPS = 2000
SLOW = {"env_config": {"wait_s": 0.002}}


def sweep(config=None, **settings):
    return {
        "algorithm": "dqn",
        "env": "tests.sweep.small:Sign",
        "timesteps": STEPS,
        "tracking": {"mlflow": False},
        "config": {"model.fcnet_hiddens": [16], "training_intensity": 16, **(config or {})},
        **settings,
    }


@pytest.mark.parametrize(
    ("given", "budget", "reason"),
    [
        (sweep(budget=3), 3, "too small"),
        (sweep(SLOW), 4, "slow"),
        (sweep(share_replay=True), 4, "is true"),
        (sweep(share_replay=True, budget=9), 9, "is true"),
    ],
)
def test_it_shares_where_that_pays_and_the_plan_keeps_the_choice(given, budget, reason):
    plan = Plan.from_dict(json.loads(json.dumps(read_plan(given, {}).to_dict())))
    assert (plan.settings.share_replay, plan.settings.total_timesteps) == (True, budget * STEPS)
    assert reason in plan.sharing_reason
    assert 0.7 * budget * STEPS < plan.long_run.steps < 0.9 * budget * STEPS


@pytest.mark.parametrize(
    ("given", "budget", "reason"),
    [
        (sweep(), 32, "fast"),
        (sweep(SLOW, budget=12), 12, "you have set a budget"),
        (sweep(SLOW, share_replay=False), 32, "is false"),
    ],
)
def test_otherwise_the_runs_are_separate(given, budget, reason):
    plan = read_plan(given, {})
    assert (plan.shared_replay, plan.settings.share_replay) == (None, False)
    assert plan.settings.budget == budget
    assert reason in plan.sharing_reason


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (sweep(algorithm=["dqn", "ppo"]), "ppo is not among"),
        (sweep(searcher="random"), "searcher: auto"),
        (sweep({"num_seeds": 2}), "one seed"),
        (sweep({"evaluation_interval": 2}), "sets evaluation_interval itself"),
        (sweep(space={"env_config.scale": {"choice": [1, 2]}}), "same task"),
        (sweep({"horizon": 800}), "most of the budget"),
    ],
)
def test_what_cannot_be_shared_is_refused_if_asked_for_and_else_not_chosen(given, cause):
    with pytest.raises(ConfigError, match=f"share_replay: .*{cause}"):
        read_plan(given, {"share_replay": True, "budget": 3})
    assert read_plan(given, {"budget": 3}).shared_replay is None


@pytest.mark.parametrize(("wait_s", "is_shared"), [(0.002, False), (0.011, True)])
def test_under_a_time_limit_only_a_very_slow_simulator_is_shared(wait_s, is_shared):
    given = sweep({"env_config": {"wait_s": wait_s}, "frame_stack": 1}, time_budget_s=600)
    del given["timesteps"]
    plan = read_plan(given, {})
    assert (bool(plan.shared_replay), plan.settings.total_timesteps) == (is_shared, None)
    assert plan.strategy().ask().role.seconds < 600 / 8


def test_with_a_slow_simulator_only_learners_that_can_share_take_part():
    given = {
        "algorithm": "auto",
        "env": "tests.sweep.small:Sign",
        "timesteps": STEPS,
        "config": SLOW,
    }
    assert read_plan(given, {}).settings.algorithms == ["dqn", "apex"]
    assert "ppo" in read_plan(given, {"share_replay": False}).settings.algorithms


def test_a_run_acts_in_one_environment_and_its_config_alone_does_not():
    plan = read_plan(sweep(algorithm="apex", budget=3), {})
    run = plan.strategy().ask()
    sharing, alone = plan.parse(plan.config(run.role)), plan.parse(plan.users_config(run.role))
    assert (sharing.num_envs_per_worker, sharing.exploration_config.is_adaptive) == (1, True)
    assert (alone.num_envs_per_worker, alone.exploration_config.is_adaptive) == (8, False)


def test_a_schedule_that_the_user_searches_spans_the_shared_steps():
    shapes = {"lr_schedule.shape": {"choice": ["linear", "cosine"]}}
    plan = read_plan(sweep(budget=3, space=shapes), {})
    _, *others = (plan.config(run.role) for run in iter(plan.strategy().ask, None))
    schedules = [config["lr_schedule"] for config in others[:2]]
    assert {each["shape"] for each in schedules} == {"linear", "cosine"}
    assert {each["steps"] for each in schedules} == {plan.long_run.steps}


@pytest.mark.parametrize("algorithm", ["dqn", "rainbow", "apex", "sac", "td3", "apex_td3"])
@pytest.mark.filterwarnings("error::tune_rl.ConfigWarning")
def test_no_run_has_a_key_without_effect(algorithm):
    env = "Pendulum-v1" if algorithm in CONTINUOUS else "CartPole-v1"
    given = {"algorithm": algorithm, "env": env, "budget": 3, "config": {"frame_stack": 1}}
    plan = read_plan(given, {})
    strategy, runs = plan.strategy(), 0
    while run := strategy.ask():
        config_class(algorithm).parse(plan.config(run.role))
        strategy.end(run, "failed")  # so that the next candidate takes its place
        runs += 1
    assert runs >= 8


@pytest.mark.slow
def test_check_says_what_a_search_will_cost_and_how_to_cut_it():
    found = check_sweep(sweep(SLOW, budget=100, max_concurrent_trials=2))["forecast"]
    assert found["seconds"] > 100 * STEPS * 0.002 / 2
    back_end, sharing, _disk, cost, remedy = found["lines"]
    assert back_end.startswith("Back end: compiled")
    assert "separate" in sharing
    assert "200,000 environment steps" in cost
    assert "--share-replay --budget 4" in remedy
    on_torch = check_sweep(sweep({"backend": "torch"}, budget=3))["forecast"]["lines"]
    assert on_torch[0].startswith("Back end: torch, because")
    assert "backend is torch" in on_torch[0]
    assert "shared by all runs" in on_torch[1]


def test_only_trackers_that_are_on_add_to_the_forecast():
    def seconds(**tracking):
        return overhead_seconds(read_plan(sweep(trials=2, tracking=tracking), {}), STEPS)

    assert seconds(mlflow=False) < seconds() < seconds(wandb={"project": "p"})


def numbered_rows(first, count):
    obs = np.arange(first, first + count, dtype=np.float32)[:, None].repeat(4, 1)
    flags = np.zeros(count, bool)
    return {
        "obs": obs,
        "new_obs": obs,
        "rewards": obs[:, 0].copy(),
        "terminateds": flags,
        "truncateds": flags,
        "actions": np.zeros(count, np.int64),
        "streams": np.zeros(count, np.int64),
    }


def test_a_run_draws_from_its_own_window_by_its_own_priorities(local_ray, tmp_path):
    config = DQNConfig.parse(
        {"env": "CartPole-v1", "buffer_size": 4, "learning_starts": 1, "n_step": 1}
        | {"prioritized_replay_alpha": 0.5}
    )
    with running_rounds(tmp_path, capacity=8) as (_, actor):
        ray.get(actor.hand_in.remote(numbered_rows(0, 10)))
        member = SharedReplayView(actor, config, LAYOUT, 8, new_rng(0))
        assert member.take_new_rows(["rewards"])["rewards"].tolist() == list(range(2, 10))
        errors = np.array([81, 1, 1, 4, 16], np.float32)
        member.update_priorities({"default_policy": (np.arange(5, 10), errors)})
        batch = member.replay(4000, beta=1.0)["default_policy"]
        assert batch["rewards"].tolist() == batch["ids"].tolist()
        shares = np.bincount(batch["ids"]) / 4000
        assert shares == pytest.approx([0] * 6 + [1 / 8, 1 / 8, 2 / 8, 4 / 8], abs=0.025)
        assert set(batch["weights"][batch["ids"] == 9]) == {0.25}


def process_of(actor):
    return ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))


def test_the_rows_that_are_held_outlive_their_actor_and_a_failed_write_is_named(
    local_ray, tmp_path
):
    with running_rounds(tmp_path, capacity=8) as (_, actor):
        for number in range(5):
            ray.get(actor.hand_in.remote(numbered_rows(4 * number, 4)))
        assert len(list(tmp_path.iterdir())) == 2
        killed = process_of(actor)
        ray.kill(actor, no_restart=False)
        while process_of(actor) == killed:  # the kill takes a moment
            pass
        assert ray.get(actor.count.remote()) == 5
        rows, _ = ray.get(actor.since.remote(0, ["rewards"]))
        assert rows["rewards"].tolist() == list(range(12, 20))

        (tmp_path / "round_005.safetensors").mkdir()
        with pytest.raises(StorageError, match="round_005"):
            ray.get(actor.hand_in.remote(numbered_rows(20, 4)))


def test_eight_runs_hold_little_more_than_one_run():
    config = DQNConfig.parse({"env": "CartPole-v1", "buffer_size": 1000})
    shared, alone = SharedRows(1000), PrioritizedReplayBuffer(1000, 0.6)
    shared.add(numbered_rows(0, 1000))
    alone.add(shared.transitions(np.arange(1000), 3, 0.99))
    one_run = alone.nbytes() + alone._tree.nbytes + alone._priorities.nbytes
    member = SharedReplayView(None, config, LAYOUT, 1000, new_rng(0))
    assert shared.nbytes() + 8 * member.nbytes() <= 1.5 * one_run


def stages(folder):
    return sorted((t.role.round, t.status) for t in read_journal(folder).trials.values())


@pytest.mark.slow
def test_a_shared_search_from_its_policy_to_claims_about_its_config(local_ray, tmp_path):
    config = {"env_config": {"count_in": str(tmp_path)}}
    given = sweep(config, algorithm=["dqn", "apex"], budget=2.5)
    summary = run_sweep(given, out := tmp_path / "out", progress=False)
    assert 2.3 * STEPS < summary["steps_spent"] == counted_steps(tmp_path) <= 2.5 * STEPS
    assert stages(out) == [(2, "paused")] * 2 + [(3, "paused")] * 2 + [(4, "finished")] * 2
    for trial in read_journal(out).trials.values():
        assert trial.steps_spent < trial.timesteps / 2 or trial.role.stage == "anneal"
        assert trial.last("info/num_steps_trained") > 0
    advice = summary["recommendation"]
    assert (advice["verdict"], advice["scores"]) == ("unconfirmed", [])
    assert advice["policy_score"] > 7  # of 10
    policy = load_policy(out / "best")
    assert [policy.compute_single_action([x, 0, 0, 0]) for x in (-0.8, 0.8)] == [0, 1]

    more = resume_sweep(out, budget=4, progress=False)
    assert 3.7 * STEPS < more["steps_spent"] == counted_steps(tmp_path) <= 4 * STEPS
    assert max(trial["timesteps_total"] for trial in more["trials"]) > 2.8 * STEPS

    advice = confirm_sweep(out, top=1, seeds=2, progress=False)["recommendation"]
    assert len(advice["scores"]) >= 2
    alone = [t for t in read_journal(out).trials.values() if t.role.stage == "confirm"]
    assert all(STEPS < t.timesteps < t.steps_spent for t in alone)


@pytest.mark.slow
def test_a_run_that_dies_comes_back_and_continuous_learners_share_too(local_ray, tmp_path):
    (flag := tmp_path / "flag").touch()
    config = {"env_config": {"fault": "die once", "flag": str(flag)}, "training_intensity": 8}
    given = sweep(config, algorithm=["sac", "td3", "apex_td3"], budget=2.5)
    summary = run_sweep(
        given | {"env": "tests.sweep.small:Lever"}, tmp_path / "out", progress=False
    )
    assert sum(t.retries for t in read_journal(tmp_path / "out").trials.values()) == 1
    assert "failed" not in [trial["status"] for trial in summary["trials"]]
    assert summary["recommendation"]["policy_score"] > 5


@pytest.mark.slow
def test_a_shared_search_goes_on_after_a_kill_without_taking_its_steps_again(tmp_path):
    config = {"env_config": {"count_in": str(tmp_path), "wait_s": 0.002}}
    (file := tmp_path / "sweep.json").write_text(json.dumps(sweep(config, budget=2.5)))
    command, out = Path(sys.executable).with_name("tune-rl"), tmp_path / "out"
    with subprocess.Popen([command, "run", file, "--out", out]) as driver:
        while not list(out.glob("shared_replay/round_04[4-9].safetensors")):
            assert driver.poll() is None
            time.sleep(0.02)
        driver.kill()
    subprocess.run([command, "resume", out], check=True)
    assert stages(out) == [(2, "paused")] * 2 + [(3, "paused")] * 2 + [(4, "finished")] * 2
    assert 2.3 * STEPS < counted_steps(tmp_path) < 2.55 * STEPS
    assert load_sweep(out).recommendation["policy_score"] > 7
