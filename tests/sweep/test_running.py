import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.sweep.small import Sign, small_sweep
from tune_rl import ConfigError, ConfigWarning, DQNTrainer, load_policy, run_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.records.reader import read_journal
from tune_rl.sweep import extend_sweep, replay_config, resume_sweep
from tune_rl.sweep.folder import SweepFolder

FORMAT_1 = Path(__file__).parent / "format_1"


def scores(folder):
    trials = read_journal(folder).trials.values()
    return {trial.id: [result.value("score") for result in trial.results] for trial in trials}


def test_a_sweep_leaves_a_summary_and_the_best_checkpoint(finished):
    summary = json.loads((finished / "summary.json").read_text())
    trials = summary["trials"]
    assert sorted(trial["id"] for trial in trials) == ["t000", "t001", "t002"]
    assert {(t["status"], t["timesteps_total"], t["config"]["seed"]) for t in trials} == {
        ("finished", 400, 0)
    }
    best = summary["best"]
    assert best["score"] == max(trial["score"] for trial in trials)
    assert json.loads((finished / "best_config.json").read_text()) == best["config"]
    assert read_manifest(finished / "best")["config"]["lr"] == best["config"]["lr"]
    assert load_policy(finished / "best").compute_single_action([0.5, 0, 0, 0]) in (0, 1)
    for trial in read_journal(finished).trials.values():
        kept = [checkpoint.result.value("score") for checkpoint in trial.checkpoints]
        assert len(kept) <= 2
        assert (max(kept), kept[-1]) == (max(scores(finished)[trial.id]), trial.last("score"))


@pytest.mark.slow
def test_the_same_sweep_and_seed_give_the_same_scores(finished, tmp_path, capsys):
    handler, environment = signal.getsignal(signal.SIGINT), dict(os.environ)
    run_sweep(small_sweep(env=Sign, max_concurrent_trials=1), tmp_path / "again")
    assert scores(tmp_path / "again") == scores(finished)
    assert len({tuple(series) for series in scores(finished).values()}) == 3
    assert "[3/3] t002 finished at 400 steps" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is handler
    assert not [name for name in os.environ if name.startswith("TUNE_") and name not in environment]


def test_a_folder_is_never_overwritten_or_shared(finished):
    before = (finished / "journal.jsonl").read_bytes()
    with pytest.raises(ConfigError, match="already holds a sweep"):
        run_sweep(small_sweep(), finished)
    with SweepFolder.open(finished):
        for second in (lambda: run_sweep(small_sweep(), finished), lambda: resume_sweep(finished)):
            with pytest.raises(ConfigError, match="in use by another"):
                second()
    assert len(resume_sweep(finished)["trials"]) == 3
    assert (finished / "journal.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("sweep.json", lambda text: text[: len(text) // 2], "sweep.json is damaged"),
        ("sweep.json", lambda text: text.replace('"format": 3', '"format": 4'), "Upgrade"),
        ("sweep.json", None, "has no sweep.json"),
        ("journal.jsonl", None, "missing or cut short"),
        ("journal.jsonl", lambda text: "", "missing or cut short"),
        ("journal.jsonl", lambda text: text[: len(text) // 2], "missing or cut short"),
        ("journal.jsonl", lambda text: text.replace('"result"', "result", 1), "is damaged"),
    ],
)
def test_damaged_state_never_starts_a_sweep_over(finished, name, damage, message):
    if damage:
        (finished / name).write_text(damage((finished / name).read_text()))
    else:
        (finished / name).unlink()
    with pytest.raises(ConfigError, match=message):
        resume_sweep(finished)


def test_an_impossible_request_leaves_the_folder_free(local_ray, tmp_path):
    with pytest.raises(ConfigError, match="CPU"):
        run_sweep(small_sweep({"num_workers": 2, "num_cpus_per_worker": 64}), tmp_path)
    assert not (tmp_path / "sweep.json").exists()


@pytest.mark.slow
def test_only_a_trial_that_died_is_retried_and_a_failed_one_never_wins(local_ray, tmp_path):
    (tmp_path / "flag").touch()
    sweep = small_sweep(
        {"env_config": {"flag": str(tmp_path / "flag")}},
        space={"env_config.fault": {"grid": ["nan", "die", "die once"]}},
        trials=1,
        max_retries=1,
        checkpoint_interval=100,
        timesteps=600,
    )
    summary = run_sweep(sweep, tmp_path / "out", progress=False)
    trials = read_journal(tmp_path / "out").trials
    outcomes = {name: (trial.status, trial.retries) for name, trial in trials.items()}
    assert outcomes == {"t000": ("failed", 0), "t001": ("failed", 1), "t002": ("finished", 1)}
    assert [result.timesteps for result in trials["t002"].results] == list(range(100, 700, 100))
    assert summary["best"]["id"] == "t002"
    assert "DivergenceError" in {t["id"]: t["error"] for t in summary["trials"]}["t000"]


@pytest.mark.slow
def test_values_that_clash_fail_their_own_trial_once(local_ray, tmp_path):
    space = {"v_min": {"grid": [-10, 5]}, "v_max": {"grid": [10, 0]}}
    sweep = small_sweep({"num_atoms": 5}, space=space, trials=1, timesteps=100)
    summary = run_sweep(sweep, tmp_path, progress=False)
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 3 + ["failed"]
    assert "v_min: 5.0 is not below v_max" in summary["trials"][-1]["error"]
    assert read_journal(tmp_path).trials["t003"].retries == 0


@pytest.mark.slow
def test_a_misspelt_nested_metric_ends_the_sweep_at_its_first_result(local_ray, tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'evaluation/episode_reward_mean'"):
        run_sweep(small_sweep(metric="evaluation.episode_reward_meen"), tmp_path, progress=False)


def test_extend_trains_the_best_trials_on_from_where_they_were(finished):
    before = scores(finished)
    best = json.loads((finished / "summary.json").read_text())["best"]["id"]
    with pytest.raises(ConfigError, match="already have 400"):
        extend_sweep(finished, 300)
    summary = extend_sweep(finished, 600, top=1, progress=False)
    steps = {trial["id"]: trial["timesteps_total"] for trial in summary["trials"]}
    assert steps == dict.fromkeys(before, 400) | {best: 600}
    assert scores(finished)[best][:4] == before[best]
    assert read_journal(finished).trials[best].last("training_iteration") == 6
    assert resume_sweep(finished) == summary


@pytest.mark.slow
def test_a_time_budget_stops_a_sweep_that_can_go_on(local_ray, tmp_path):
    summary = run_sweep(small_sweep(timesteps=1e9, time_budget_s=1), tmp_path, progress=False)
    assert summary["best"] is None
    saved = json.loads((tmp_path / "sweep.json").read_text())
    saved["settings"] |= {"time_budget_s": None, "timesteps": 100}
    (tmp_path / "sweep.json").write_text(json.dumps(saved))
    summary = resume_sweep(tmp_path, progress=False)
    assert [trial["status"] for trial in summary["trials"]] == ["finished"] * 3


@pytest.mark.slow
def test_checkpoints_can_be_stored_elsewhere(local_ray, tmp_path):
    sweep = small_sweep(trials=1, storage=(tmp_path / "shared").as_uri(), stop={"score": -100})
    best = run_sweep(sweep, tmp_path / "out", progress=False)["best"]
    assert (best["timesteps_total"], best["status"]) == (100, "finished")
    assert Path(best["checkpoint"]).is_relative_to(tmp_path / "shared")
    assert not (tmp_path / "out" / "trials").exists()
    assert extend_sweep(tmp_path / "out", 200, progress=False)["best"]["timesteps_total"] == 200
    load_policy(tmp_path / "out" / "best")


def applied(metrics):
    keys = ("timesteps_total", "cur_lr", "epsilon_per_worker")
    return {name: value for name, value in metrics.items() if any(key in name for key in keys)}


@pytest.mark.slow
def test_an_exported_pbt_history_replays_step_for_step(local_ray, tmp_path):
    from tune_rl.records.values import scalars

    space = {
        "lr": {"loguniform": [1e-5, 1e-3]},
        "lr_schedule.final_scale": {"uniform": [0.1, 1]},
        "exploration_config.final_epsilon": {"uniform": [0.01, 0.5]},
    }
    config = {"exploration_config.epsilon_timesteps": 600}
    scheduler = {"type": "pbt", "interval": 200, "quantile_fraction": 0.5}
    sweep = small_sweep(config, space=space, scheduler=scheduler, trials=4, timesteps=1600)
    run_sweep(sweep, tmp_path, progress=False)
    assert replay_config(tmp_path) == json.loads((tmp_path / "best_config.json").read_text())

    trials = read_journal(tmp_path).trials.values()
    assert any(len(trial.config_history()) > 1 for trial in trials)
    for trial in trials:
        borrowed = [exploit.timesteps for exploit in trial.exploits]
        assert borrowed == sorted(set(borrowed))
        trainer = DQNTrainer(config=replay_config(tmp_path, trial.id))
        for result in trial.lineage():
            expected = applied(result.metrics)
            assert len(expected) >= 3
            assert applied(scalars(trainer.train())) == expected
        trainer.stop()


def test_a_sweep_in_format_1_opens_and_extends(local_ray, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    summary = resume_sweep(folder)
    assert [(t["status"], t["timesteps_total"]) for t in summary["trials"]] == [
        ("finished", 64)
    ] * 2
    assert load_policy(folder / "best").compute_single_action([0, 0, 0, 0]) in (0, 1)
    with pytest.warns(ConfigWarning, match="schedule has already reached zero"):
        summary = extend_sweep(folder, top=1, progress=False)
    assert sorted(trial["timesteps_total"] for trial in summary["trials"]) == [64, 128]


@pytest.mark.slow
def test_new_trials_of_a_sweep_in_format_1_score_as_its_old_ones_did(local_ray, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    resume_sweep(folder, trials=3, progress=False)
    trials = resume_sweep(folder, trials=4, progress=False)["trials"]
    adapting = {trial["id"]: trial["config"].get("adapt_env") for trial in trials}
    assert adapting == dict.fromkeys(("t000", "t001", "t002", "t003"), False)
