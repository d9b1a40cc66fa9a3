import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from ray import tune

from tests.sweep.small import Sign, counted_steps, small_sweep
from tests.tracking.readback import READERS
from tune_rl import ConfigError, DQNTrainer, load_policy, load_sweep, run_sweep
from tune_rl.analysis import plot_effects, plot_responses, write_report
from tune_rl.cli import main
from tune_rl.records.reader import read_journal
from tune_rl.sweep import confirm_sweep, explain_sweep, resume_sweep
from tune_rl.tracking import JournalCallback, wandb_report

FIELDS = {"key", "kept", "tried", "change", "interval", "seeds", "verdict"}
RATE = "info/learner/default_policy/learner_stats/cur_lr"


@pytest.mark.slow
def test_each_run_trains_with_all_its_changes_and_the_budget_holds(local_ray, tmp_path):
    (counts := tmp_path / "counts").mkdir()
    config = {"env_config": {"count_in": str(counts)}, "timesteps_per_iteration": 200}
    before = run_sweep(small_sweep(config, trials=2), out := tmp_path / "out", progress=False)
    keys = ["lr", "lr_schedule", "timesteps"]
    # Too few runs for an interaction, so the design changes the rate and its schedule together.
    summary = explain_sweep(out, budget=12, keys=",".join(keys), progress=False)

    assert summary["steps_spent"] == counted_steps(counts)
    assert summary["steps_spent"] - before["steps_spent"] <= 12 * 400
    assert summary["recommendation"] == before["recommendation"]
    assert summary["best"] == before["best"]
    assert all(set(effect) == FIELDS for effect in summary["effects"])
    assert [curve["key"] for curve in summary["responses"]] == keys
    assert set(summary["responses"][0]) == {"key", "values", "scores", "intervals", "good_range"}

    runs = [trial for trial in read_journal(out).trials.values() if trial.role.stage == "explain"]
    assert max(len(run.role.changes) for run in runs) == 3
    for run in runs:
        rate = next((e for e in summary["effects"] if run.role.seed in e["seeds"]), {})
        peak = rate["tried"] if "lr" in run.role.changes else before["best"]["config"]["lr"]
        scale = 0.01 if "lr_schedule" in run.role.changes else 1
        assert run.last(RATE) == pytest.approx(peak * scale, rel=1e-4)
        assert run.timesteps == (200 if "timesteps" in run.role.changes else 400)
    results = load_sweep(out)
    assert len(plot_effects(results).get_yticklabels()) == len(summary["effects"])
    assert [ax.get_title("left") for ax in plot_responses(results).axes] == keys

    journal = (out / "journal.jsonl").read_bytes()
    assert explain_sweep(out, budget=12, keys=keys) == summary
    assert resume_sweep(out) == summary
    assert (out / "journal.jsonl").read_bytes() == journal


def plain_run(folder, trainable=DQNTrainer, **options):
    config = small_sweep()["config"] | {"env": Sign, "lr": tune.grid_search([1e-6, 1e-2])}
    tune.run(
        trainable,
        config=config | {"seed": tune.grid_search([1, 2])},
        stop={"timesteps_total": 400},
        storage_path=str(folder.parent),
        name=folder.name,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        reuse_actors=True,
        verbose=0,
        **options,
    )


@pytest.mark.slow
@pytest.mark.parametrize("has_journal", [False, True])
def test_a_plain_folder_of_tune_s_is_explained_and_confirmed(local_ray, tmp_path, has_journal):
    plain_run(folder := tmp_path / "plain", callbacks=[JournalCallback()] * has_journal)
    files = {path: path.read_bytes() for path in folder.glob("DQN*/**/*") if path.is_file()}
    assert any("replay" in path.name for path in files)
    summary = explain_sweep(folder, budget=8, keys="lr", progress=False)
    assert {effect["kept"] for effect in summary["effects"]} == {1e-2}
    assert load_sweep(folder).explanation == summary["explanation"]
    assert summary["recommendation"]["policy_score"] > 5
    assert load_policy(folder / "best").compute_single_action([0.9, 0, 0, 0]) == 1

    report = confirm_sweep(folder, top=1, seeds=2, progress=False)
    assert {len(each["values"]) for each in report["configs"]} == {2}
    runs = read_journal(folder).trials.values()
    assert {(run.timesteps, *run.config["model"]["fcnet_hiddens"]) for run in runs} == {(400, 8)}
    assert all(path.read_bytes() == content for path, content in files.items())


@pytest.mark.slow
def test_a_plain_folder_of_another_trainable_is_refused_and_left_alone(local_ray, tmp_path):
    plain_run(folder := tmp_path / "plain", type("Mine", (DQNTrainer,), {}))
    files = set(folder.iterdir())
    with pytest.raises(ConfigError, match="its trials are of Mine"):
        explain_sweep(folder)
    assert set(folder.iterdir()) == files


@pytest.mark.slow
@pytest.mark.parametrize("has_journal", [False, True])
def test_a_plain_folder_that_lacks_its_parameters_is_refused(local_ray, tmp_path, has_journal):
    trainable = tune.with_parameters(DQNTrainer, env_config={})
    plain_run(folder := tmp_path / "plain", trainable, callbacks=[JournalCallback()] * has_journal)
    with pytest.raises(ConfigError, match=r"env_config came from tune\.with_parameters"):
        explain_sweep(folder)


def test_bad_input_is_refused_and_leaves_the_sweep_as_it_was(finished):
    saved = (finished / "sweep.json").read_bytes()
    for arguments, cause in [
        ({"keys": "lr,gama"}, "Did you mean 'gamma'"),
        ({"keys": " , "}, "names no key"),
        ({"budget": 1}, "budget: one change and the config beside it take 3"),
        ({"budget": 1e9}, "budget: must be from"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            explain_sweep(finished, **arguments)
    assert (finished / "sweep.json").read_bytes() == saved


def function_sweep():
    return {
        "algorithm": "tests.sweep.functions:two_of_three",
        "env": "none",
        "timesteps": 10,
        "trials": 2,
        "space": {key: {"uniform": [0, 1]} for key in "abc"},
        "points": [{"a": 0.1, "b": 0.5, "c": 0.5}, {"a": 1.0, "b": 0.5, "c": 0.5}],
        "tracking": {"mlflow": False},
    }


@pytest.mark.slow
def test_a_function_s_keys_are_explained_and_a_better_value_wins_on_new_seeds(local_ray, tmp_path):
    run_sweep(function_sweep(), small := tmp_path / "small", progress=False)
    large = shutil.copytree(small, tmp_path / "large")
    printed = " ".join(
        CliRunner().invoke(main, ["explain", str(small), "--budget", "20"]).output.split()
    )
    summary = json.loads((small / "summary.json").read_text())
    found = {(e["key"], round(e["tried"], 2)): e["verdict"] for e in summary["effects"]}
    assert found == {
        ("a", 0.1): "worse",
        ("b", 0.17): "worse",
        ("b", 0.83): "better",
        ("c", 0.17): "unclear",
        ("c", 0.83): "unclear",
    }
    assert "a matters most: 0.1 costs" in summary["explanation"] in printed
    assert summary["recommendation"]["config"]["b"] == 0.5
    advice = confirm_sweep(small, top=1, seeds=3, progress=False)["recommendation"]
    assert advice["config"]["b"] == pytest.approx(0.83, abs=0.01)

    summary = explain_sweep(large, budget=40, progress=False)
    advice = summary["recommendation"]
    assert (round(advice["config"]["b"], 2), advice["verdict"]) == (0.83, "better")
    assert not set(advice["seeds"]) & {seed for e in summary["effects"] for seed in e["seeds"]}
    assert summary["steps_spent"] <= 10 * (2 + 40)
    assert summary["explanation"].startswith("These changes are to config t001")


def killed_in(command, folder, is_target):
    """Kills the command while such a run is under way, and has a result of its own."""
    known = len(read_journal(folder).trials)
    with subprocess.Popen([sys.executable, "-m", "tune_rl.cli", *command, str(folder)]) as process:
        while process.poll() is None:
            time.sleep(0.05)
            process.send_signal(signal.SIGSTOP)
            trials = list(read_journal(folder).trials.values())[known:]
            if any(t.status == "running" and t.steps_spent and is_target(t) for t in trials):
                process.kill()
            process.send_signal(signal.SIGCONT)
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_a_kill_in_either_round_changes_no_effect(tmp_path):
    config = {"env_config": {"wait_s": 0.002}, "timesteps_per_iteration": 20}
    config["evaluation_interval"] = 10
    run_sweep(small_sweep(config, trials=2), whole := tmp_path / "whole", progress=False)
    killed = shutil.copytree(whole, tmp_path / "killed")
    expected = explain_sweep(whole, budget=14, keys="lr_schedule", progress=False)

    explain = ["explain", "--budget", "14", "--keys", "lr_schedule"]
    killed_in(explain, killed, lambda trial: trial.number > 3)
    killed_in(["resume"], killed, lambda trial: trial.number > 9)
    summary = resume_sweep(killed, progress=False)
    assert summary["effects"] == expected["effects"]
    assert any(effect["change"] for effect in summary["effects"])
    assert summary["steps_spent"] > expected["steps_spent"]


@pytest.mark.slow
def test_the_report_and_both_trackers_give_the_same_answer(local_ray, tmp_path):
    sweep = small_sweep(algorithm="apex", trials=2, tracking={"wandb": {"project": "p"}})
    sweep["config"] |= {"num_workers": 0, "num_envs_per_worker": 2, "rollout_fragment_length": 10}
    del sweep["config"]["evaluation_duration"]
    run_sweep(sweep, tmp_path, progress=False)
    summary = explain_sweep(tmp_path, budget=20, progress=False)
    keys = {effect["key"] for effect in summary["effects"]}
    assert {"lr", "lr_schedule", "exploration_config"} <= keys

    page = write_report(load_sweep(tmp_path)).read_text()
    titles = [
        "Response curves",
        "Changes to config",
        "Score against peak rate",
        "Schedules tried",
        "Epsilon distrib",
    ]
    places = [page.index(f'alt="{title}') for title in titles]
    assert page.index("What matters") < places[0] < places[-1] < page.index("Leaderboard")
    trials = read_journal(tmp_path).trials.values()
    decayed = next(t for t in trials if t.role.changes == {"lr_schedule": "a linear decay"})
    for kind in ("mlflow", "wandb"):
        runs = READERS[kind](tmp_path)
        assert runs[""].facts["explanation"] == summary["explanation"]
        assert {"responses.png", "effects.png", "schedules.png", "epsilons.png"} <= set(
            runs[""].files
        )
        run = runs[decayed.id]
        assert run.name.startswith(f"{decayed.role.config_name} linear ")
        assert ", ladder 0." in run.name
        assert len(run.series["timesteps_total"]) == 4
        measured = [r for r in decayed.results if r.value("evaluation_steps_this_iter")]
        assert len(run.series["score"]) == len(measured)
        assert len([key for key in run.series if "/" not in key and key[0] != "_"]) <= 12
    blocks = wandb_report(tmp_path, publish=False).blocks
    assert summary["explanation"] in str(blocks[1].text)
