"""A search that chooses its run length, and what every sweep says about its policy."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from mlflow import MlflowClient

from tests.sweep.small import Sign, counted_steps, small_sweep
from tune_rl import ConfigError, ConfigWarning, run_sweep
from tune_rl.analysis import load_sweep, write_report
from tune_rl.checkpoint import read_manifest
from tune_rl.checkpoint.format import load_manifest
from tune_rl.cli import main
from tune_rl.records.reader import JournalReader, read_journal
from tune_rl.records.roles import Role
from tune_rl.schedules import schedule_value
from tune_rl.sweep import confirm_sweep, explain_sweep, resume_sweep, train_policy
from tune_rl.sweep.file.reading import read_plan

RATE = "info/learner/default_policy/learner_stats/cur_lr"
QUICK = {"model.fcnet_hiddens": [8], "training_intensity": 1, "train_batch_size": 16}
HERE = "tests.sweep.test_best_policy"


def open_sweep(**changes):
    return {
        "algorithm": "ppo",
        "env": "tests.sweep.small:Sign",
        "tracking": {"mlflow": False},
    } | changes


def test_with_no_length_it_spends_what_a_search_for_a_config_does():
    plan = read_plan(open_sweep(), {})
    assert (plan.settings.total_timesteps, plan.settings.budget) == (3_200_000, None)
    assert plan.long_run.steps == 1_760_000
    first = [run.role for run in iter(plan.strategy().ask, None)]
    moves = [role.move for role in first]
    assert moves == [
        None,
        None,
        "longer horizon",
        None,
        "shorter horizon",
        None,
        "smaller batches",
        None,
    ]
    assert not any(plan.config(role).get("lr_schedule") for role in first)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"timesteps": 5000}, "timesteps is set"),
        ({"budget": 8}, "budget is set"),
        ({"searcher": "optuna"}, "the searcher is optuna"),
        ({"config": {"lr_schedule": {"shape": "cosine"}}}, "lr_schedule.shape needs a length"),
        ({"config": {"num_seeds": 2}}, "one seed"),
    ],
)
def test_what_needs_a_length_keeps_one_and_refuses_a_total(changes, cause):
    assert not read_plan(open_sweep(**changes), {}).long_run
    with pytest.raises(ConfigError, match=f"total_timesteps: .*{cause}"):
        read_plan(open_sweep(total_timesteps=50_000, **changes), {})


def test_a_flag_for_one_way_of_sizing_replaces_the_file_s_other():
    assert not read_plan(open_sweep(total_timesteps=50_000), {"timesteps": 5000}).long_run
    assert read_plan(open_sweep(timesteps=5000), {"total_timesteps": 50_000}).long_run


def test_a_long_run_gets_settings_for_its_length_but_keeps_those_of_the_user():
    def config(algorithm, **fixed):
        plan = read_plan(open_sweep(algorithm=algorithm, config=fixed), {})
        return plan.parse(plan.config(Role("default", algorithm, stage="halving", steps=600_000)))

    sizes = [config("ppo").at_step(step).train_batch_size for step in (0, 300_000)]
    assert sizes == [1024, 4096]
    assert config("ppo", train_batch_size=512).at_step(300_000).train_batch_size == 512
    free = config("dqn")
    assert (free.buffer_size, free.exploration_config.epsilon_timesteps) == (880_000, 100_000)
    own = config("dqn", buffer_size=2000, exploration_config={"epsilon_timesteps": 700})
    assert (own.buffer_size, own.exploration_config.epsilon_timesteps) == (2000, 700)


def test_a_very_short_run_gets_smaller_batches():
    def batch(total, **fixed):
        plan = read_plan(open_sweep(total_timesteps=total, config=fixed), {})
        return plan.parse(plan.config(plan.strategy().ask().role)).train_batch_size

    assert [batch(3000), batch(20_000), batch(3000, train_batch_size=512)] == [256, 1024, 512]


def test_under_a_time_limit_an_iteration_takes_a_time_and_not_a_number_of_steps():
    plan = read_plan(open_sweep(algorithm="dqn", time_budget_s=600), {})
    role = plan.strategy().ask().role
    assert [plan.config(role)[key] for key in ("timesteps_per_iteration", "min_iter_time_s")] == [
        1,
        2,
    ]
    assert "min_iter_time_s" not in plan.users_config(role)


def test_check_opens_with_the_cost_and_lists_the_space_on_request(brief_forecast):
    words = ["check", "--algorithm", "ppo", "--env", "CartPole-v1"]
    brief, whole = (CliRunner().invoke(main, words + more).output for more in ([], ["--space"]))
    assert brief.index("Cost: up to 3,200,000") < brief.index("Trials: 8 at first")
    assert ("Searched for ppo: lr" in brief, "Searched for ppo: lr" in whole) == (False, True)


def with_replay(folder):
    return {file.parent.parent.name for file in folder.glob("trials/*/*/*replay*")}


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_it_ships_a_policy_whose_config_replays_it_and_goes_on_from_before_the_anneal(tmp_path):
    config, out = QUICK | {"env_config": {"count_in": str(tmp_path)}}, tmp_path / "sweep"
    sweep = open_sweep(algorithm="dqn", total_timesteps=26_000, config=config)
    summary = run_sweep(sweep, out, progress=False)
    assert 24_000 < counted_steps(tmp_path) == summary["steps_spent"] <= 26_000
    *trunks, last = read_journal(out).trials.values()
    assert [trial.status for trial in (*trunks, last)] == ["paused", "paused", "finished"]
    for result in last.results[::7]:
        rate = schedule_value(last.config["lr_schedule"], last.in_force()["lr"], result.timesteps)
        assert result.value(RATE) == pytest.approx(rate, abs=0.01 * last.in_force()["lr"])
    found = summary["recommendation"]
    assert found["timesteps"] == load_manifest(out / "best")["counters"]["timesteps_total"]
    assert found["policy_interval"][0] < found["policy_score"] < found["policy_interval"][1]
    assert found["policy_interval"][0] > 5 > found["checks"]["random_score"]
    assert (found["verdict"], found["checks"]["episode_length"]) == ("unconfirmed", 20)
    assert with_replay(out) == {last.id, last.role.parent[0]}

    assert resume_sweep(out, total_timesteps=26_000, progress=False) == summary
    with pytest.raises(ConfigError, match="is the new total, and it is 26,000"):
        resume_sweep(out, total_timesteps=9000)
    more = resume_sweep(out, total_timesteps=40_000, progress=False)
    assert 38_000 < counted_steps(tmp_path) == more["steps_spent"] <= 40_000
    again = read_journal(out).trials[f"{last.id}2"]
    assert again.role.parent[0] == last.role.parent[0]
    assert again.timesteps > last.timesteps
    rates = [result.value(RATE) for result in again.results]
    assert rates == sorted(rates, reverse=True)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_the_other_commands_follow_such_a_search(tmp_path):
    out, tracking = tmp_path / "sweep", {"mlflow": {"tracking_uri": f"sqlite:///{tmp_path}/m.db"}}
    summary = run_sweep(open_sweep(total_timesteps=60_000, tracking=tracking), out)
    found = summary["recommendation"]
    client = MlflowClient(tracking["mlflow"]["tracking_uri"])
    [parent] = [run for run in client.search_runs(["1"]) if "tune_rl.verdict" in run.data.tags]
    assert parent.data.metrics["policy_score"] == found["policy_score"]
    assert read_manifest(out) == read_manifest(out / "best")
    assert found["trial"] in write_report(load_sweep(out)).read_text()

    explained = explain_sweep(out, keys="lr", budget=6, progress=False)
    runs = read_journal(out).trials.values()
    [length] = {run.role.steps for run in runs if run.role.stage == "explain"}
    assert 50_000 < 32 * length <= 4 * 60_000  # so the default budget costs up to four searches
    assert f"That holds for runs of {length:,} steps." in explained["explanation"]
    assert "the earlier pick" not in explained["explanation"]
    short = explain_sweep(out, keys="lr", budget=6, timesteps=256, progress=False)
    assert "That holds for runs of 256 steps. The winner took" in short["explanation"]
    assert explained["recommendation"]["trial"] == found["trial"]

    steps = read_journal(out).trials[found["trial"]].role.steps
    report = confirm_sweep(out, seeds=2, progress=False)
    confirmed = [run for run in read_journal(out).trials.values() if run.role.stage == "confirm"]
    assert {run.role.steps for run in confirmed} == {report["timesteps"]} == {steps}
    assert len(report["recommendation"]["scores"]) >= 2

    train_policy(out, tmp_path / "final", timesteps=2 * steps, progress=False)
    [final] = read_journal(tmp_path / "final").trials.values()
    assert final.config["lr_schedule"]["steps"] == 2 * steps


def has_reached(reader, stage):
    """Whether a run of that stage has trained in it."""
    if not (reader.sweep.folder / "journal.jsonl").exists():
        return False
    reader.refresh()
    runs = reader.sweep.live.values()
    return any(run.role.round == stage and run.timesteps > run.role.start for run in runs)


@pytest.mark.slow
def test_killed_in_each_stage_it_loses_and_repeats_no_run(tmp_path):
    config = {"model.fcnet_hiddens": [8], "env_config": {"count_in": str(tmp_path)}}
    sweep, out = open_sweep(total_timesteps=220_000, config=config), tmp_path / "out"
    (file := tmp_path / "sweep.json").write_text(json.dumps(sweep))
    command, words = Path(sys.executable).with_name("tune-rl"), ["run", file, "--out", out]
    reader, paused = JournalReader(out), {}
    for stage in range(5):
        with subprocess.Popen([command, *words]) as driver:
            while not has_reached(reader, stage):
                assert driver.poll() is None
                time.sleep(0.01)
            driver.kill()
        for run in read_journal(out).trials.values():
            if run.status == "paused":
                paused[run.id, run.timesteps] = run.last("time_total_s")
        words = ["resume", out]
    subprocess.run([command, *words], check=True)

    trials = read_journal(out).trials
    assert sorted(run.role.round for run in trials.values()) == [0, 0, 0, 0, 1, 1, 2, 3, 4]
    for (name, steps), seconds in paused.items():  # a repeat would have taken another time
        [result] = [each for each in trials[name].results if each.timesteps == steps]
        assert result.value("time_total_s") == seconds
    assert len({name for name, _ in paused}) == 8
    # No later stage can make up for the steps since the anneal's last checkpoint: at most half.
    [anneal] = [run for run in trials.values() if run.role.stage == "anneal"]
    repeated = (anneal.timesteps - anneal.role.start) / 2
    assert 0.95 * 220_000 < counted_steps(tmp_path) < 1.05 * 220_000 + repeated
    assert load_sweep(out).recommendation["policy_score"] > 7  # of 10


class Fuse(Sign):
    """Every step costs, and action 1 ends the episode."""

    def step(self, action):
        return self.observe(), -1.0, bool(action), False, {}


def follow_the_sign(obs):
    return int(obs[0] > 0)


def broken(obs):
    raise KeyError("gain")


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_every_searcher_says_that_a_policy_is_useless_and_ends_its_episodes(tmp_path):
    config = {"horizon": 100, "evaluation_duration": 8}
    sweep = small_sweep(config, env=f"{HERE}:Fuse", trials=1, space={})
    found = run_sweep(sweep, tmp_path, progress=False)["recommendation"]
    assert (found["policy_score"], found["checks"]["constant_score"]) == (-1, -100)
    assert "Its episodes end at once, after 1 of 100 steps." in found["text"]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_it_says_so_if_the_score_is_of_sampled_actions(tmp_path):
    sweep = small_sweep({"evaluation_config": {"explore": True}}, trials=1, space={})
    found = run_sweep(sweep, tmp_path, progress=False)["recommendation"]
    assert "That is with sampled actions" in found["text"]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_the_baseline_plays_the_same_episodes(tmp_path):
    sweep = small_sweep({"lr": 0, "evaluation_duration": 8}, trials=1, space={})
    found = run_sweep(sweep, tmp_path / "a", baseline=f"{HERE}:follow_the_sign", progress=False)
    checks, text = found["recommendation"]["checks"], found["recommendation"]["text"]
    assert checks["baseline_score"] == pytest.approx(10, abs=1.5)  # 20 steps that pay 0.5
    assert "It is no better than your baseline" in text

    with pytest.warns(ConfigWarning, match="no baseline_score: KeyError"):
        found = run_sweep(sweep, tmp_path / "b", baseline=f"{HERE}:broken", progress=False)
    assert found["recommendation"]["policy_score"] is not None
    with pytest.raises(ConfigError, match=r"baseline: .* no class or function 'absent'"):
        run_sweep(sweep, tmp_path / "c", baseline=f"{HERE}:absent")
