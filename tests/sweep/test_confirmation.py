import json

import pytest
from click.testing import CliRunner

from tests.records.journals import Driver
from tests.sweep.small import small_sweep
from tests.tracking.readback import READERS
from tune_rl import ConfigError, DQNTrainer, load_sweep, run_sweep
from tune_rl.analysis import write_report
from tune_rl.checkpoint import read_manifest
from tune_rl.cli import main
from tune_rl.records.reader import read_journal
from tune_rl.records.roles import DEFAULT, Role
from tune_rl.sweep import check_sweep, confirm_sweep, extend_sweep, resume_sweep, train_policy
from tune_rl.sweep.file.reading import read_plan


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def test_confirm_adds_new_seeds_to_the_sweep_s_own_recommendation(finished):
    before = summary_of(finished)
    winner = before["best"]
    report = confirm_sweep(finished, top=1, seeds=3, progress=False)
    summary, trials = summary_of(finished), read_journal(finished).trials
    assert report["recommendation"] == summary["recommendation"]
    assert summary["steps_spent"] > before["steps_spent"]
    entries = {entry["id"]: entry for entry in report["configs"]}
    assert set(entries) == {winner["id"], "default"}
    assert not {*entries["default"]["seeds"], 0} & set(entries[winner["id"]]["seeds"])
    assert all("lr" not in t.config for t in trials.values() if t.role.config_name == "default")

    entry = entries[winner["id"]]
    trainer = DQNTrainer(config=winner["config"] | {"seed": entry["seeds"][1]})
    assert entry["values"][1] == [trainer.train() for _ in range(4)][-1]["score"]
    assert entry["interval"] == [min(entry["values"]), max(entry["values"])]
    advice = summary["recommendation"]
    assert (len(advice["scores"]), advice["confidence"]) == (3, 0.75)

    journal = (finished / "journal.jsonl").read_bytes()
    for mode, pick in {"max": max, "min": min}.items():
        other = confirm_sweep(finished, top=1, seeds=2, metric="score_auc", mode=mode)
        scores = [each["score"] for each in other["configs"]]
        assert (other["metric"], scores[0]) == ("score_auc", pick(scores))
    assert confirm_sweep(finished, top=1, seeds=2, metric="time_total_s")["mode"] == "min"
    assert resume_sweep(finished)["recommendation"] == advice
    assert (finished / "journal.jsonl").read_bytes() == journal
    with pytest.raises(ConfigError, match="Did you mean 'score'"):
        confirm_sweep(finished, metric="scor")


@pytest.mark.slow
def test_every_reader_follows_when_confirm_overturns_the_pick(local_ray, tmp_path):
    luck, out = tmp_path / "luck", tmp_path / "out"
    luck.touch()
    sweep = small_sweep(
        {"env_config": {"luck": str(luck)}, "evaluation_config": {"training_only": []}},
        env="tests.sweep.lucky:Lucky",
        space={"env_config.pay": {"grid": [2, 5]}},
        trials=1,
        tracking={"mlflow": True, "wandb": {"project": "p"}},
    )
    assert run_sweep(sweep, out, progress=False)["recommendation"]["trial"] == "t000"
    luck.unlink()
    printed = " ".join(
        CliRunner().invoke(main, ["confirm", str(out), "--seeds", "5"]).output.split()
    )

    def pay(config):
        return config["env_config"]["pay"]

    summary = summary_of(out)
    advice, trials = summary["recommendation"], read_journal(out).trials
    assert (pay(advice["config"]), advice["verdict"]) == (5, "better")
    assert "It overtook config t000 on new seeds, which so helped to choose it." in advice["text"]
    assert " ".join(advice["text"].partition("\n")[0].split()) in printed
    assert {trials[f"t001-seed{seed}"].role.stage for seed in advice["seeds"]} == {"recheck"}
    assert 5 < advice["policy_score"] < 5.1
    assert summary["best"]["id"] == summary["trials"][0]["id"] == advice["trial"]
    assert json.loads((out / "best_config.json").read_text()) == advice["config"]
    assert pay(read_manifest(out / "best")["config"]) == 5

    results = load_sweep(out)
    assert (results.recommendation, results.best_config) == (advice, advice["config"])
    assert "It overtook config t000" in write_report(results).read_text()
    for kind in ("mlflow", "wandb"):
        tracked = READERS[kind](out)[""]
        assert tracked.facts["best_trial"] == advice["trial"]
        assert tracked.facts["recommendation"] == advice["text"]
        assert pay(json.loads(tracked.files["best_config.json"].read_text())) == 5

    warm = sweep | {"space": {"env_config.pay": {"uniform": [0, 9]}}, "warm_start": out}
    assert check_sweep(warm)["trials"][0]["values"] == {"env_config.pay": 5}
    extended = extend_sweep(out, 600, top=1, progress=False)
    assert [t["id"] for t in extended["trials"] if t["timesteps_total"] == 600] == [advice["trial"]]
    assert extended["recommendation"]["scores"] == advice["scores"]
    assert pay(train_policy(out, tmp_path / "final", progress=False)["best"]["config"]) == 5

    exported = CliRunner().invoke(main, ["export", str(out), "--out", str(tmp_path / "p.onnx")])
    assert exported.exit_code == 0
    assert pay(read_manifest(out / "best")["config"]) == 5


def test_a_grid_over_environments_is_not_won_by_the_easiest(tmp_path):
    driver = Driver(tmp_path)
    scores = {("easy", 1): 1000, ("easy", 2): 990, ("easy", 3): 500}
    scores |= {("hard", 1): 0.1, ("hard", 2): 0.9, ("hard", 3): 1.0}
    for number, ((env, lr), score) in enumerate(scores.items()):
        driver.start(f"t{number}", {"env": env, "lr": lr}, searched=["env", "lr"])
        driver.train(f"t{number}", score)
        driver.end(f"t{number}")
    driver.close()
    assert load_sweep(tmp_path).best_config["lr"] == 2


def test_a_grid_over_seeds_is_not_won_by_the_luckiest_run(tmp_path):
    driver = Driver(tmp_path)
    for lr, scores in {1: [500, 9, 500, 500], 2: [499, 499, 490, 490]}.items():
        for seed, score in enumerate(scores):
            driver.start(trial := f"t{lr}{seed}", {"lr": lr, "seed": seed}, searched=["lr", "seed"])
            driver.train(trial, score)
            driver.end(trial)
    driver.close()
    advice = load_sweep(tmp_path).recommendation
    assert (advice["config"]["lr"], advice["score"]) == (2, 494.5)


def test_the_default_config_has_no_remains_of_searched_schedules():
    config = {"n_step": 2, "lr_schedule.steps": 50}
    plan = read_plan({"algorithm": "apex", "env": "CartPole-v1", "config": config, "trials": 2}, {})
    assert plan.config(Role(DEFAULT, "apex")) == {"env": "CartPole-v1", "seed": 0, "n_step": 2}
