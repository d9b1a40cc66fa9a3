import json
import math

import pytest

from tests.records.journals import Driver
from tune_rl.records.checkpoints import best_checkpoint, best_policy
from tune_rl.records.reader import read_journal
from tune_rl.records.roles import Role
from tune_rl.records.summary import best_trial, ranking, write_summary


def test_the_best_trial_is_finished_finite_and_judged_by_its_last_value(tmp_path):
    driver = Driver(tmp_path)
    driver.run("diverged", 5, math.nan)
    driver.run("infinite", math.inf)
    driver.run("failed", 900, status="failed")
    driver.run("pruned", 800, status="pruned")
    driver.run("faded", 700, 1)
    driver.run("slow", 9, score_auc=2)
    driver.run("fast", 9, score_auc=3)
    sweep = read_journal(tmp_path)
    assert [trial.id for trial in ranking(sweep)][:5] == [
        "fast",
        "slow",
        "faded",
        "pruned",
        "failed",
    ]
    assert best_trial(sweep).id == "fast"


def test_lowest_wins_in_min_mode_and_nobody_wins_without_finishing(tmp_path):
    driver = Driver(tmp_path, metric="loss", mode="min")
    driver.run("pruned", 0, loss=0, status="pruned")
    assert best_trial(read_journal(tmp_path)) is None
    driver.run("high", 9, loss=2)
    driver.run("low", 1, loss=1)
    assert best_trial(read_journal(tmp_path)).id == "low"


def test_the_best_checkpoint_goes_by_score_when_trials_go_by_its_mean(tmp_path):
    driver = Driver(tmp_path, metric="score_auc")
    driver.start("a")
    for score, mean in [(1, 1), (9, 5), (9, 6), (8, 7), (math.nan, 7)]:
        driver.train("a", score, score_auc=mean)
        driver.save("a")
    sweep = read_journal(tmp_path)
    assert best_checkpoint(sweep, sweep.trials["a"]).result.timesteps == 300


def test_summary_is_strict_json_without_secrets(tmp_path):
    driver = Driver(tmp_path)
    driver.start("a", {"db": "postgresql://me:hunter2@db/x", "clip": math.inf})
    driver.train("a", 4)
    path, _ = driver.save("a")
    driver.end("a")
    driver.start("b")
    driver.end("b", "failed", "raised an error", '  File "x.py", line 1\n    f()\nKeyError: 3')

    returned = write_summary(read_journal(tmp_path))

    text = (tmp_path / "summary.json").read_text()
    assert not any(word in text for word in ("hunter2", "NaN", "Infinity"))
    summary = json.loads(text)
    assert summary == returned
    best, failed = summary["trials"]
    assert best == summary["best"]
    assert (best["id"], best["score"], best["timesteps_total"]) == ("a", 4, 100)
    assert best["checkpoint"] == str(path)
    assert (failed["status"], failed["score"], failed["error"]) == ("failed", None, "KeyError: 3")


@pytest.mark.parametrize(("lucky", "episodes"), [(-1, 2), (300, 1), (-60, 3)])
def test_a_few_easy_episodes_do_not_beat_many_ordinary_ones(tmp_path, lucky, episodes):
    driver = Driver(tmp_path)
    evaluations = {"early": (lucky, episodes, 0.1), "late": (-138, 13, 100), "poor": (-900, 9, 100)}
    for trial, (score, count, deviation) in evaluations.items():
        driver.start(trial, role=Role(trial, "ppo", stage="halving").to_dict())
        driver.train(trial, score, score_episodes=count, score_error=deviation / math.sqrt(count))
        driver.save(trial)
    assert best_policy(read_journal(tmp_path)).result.trial_id == "late"
    # A lead that those episodes do show still counts.
    driver.train("early", 2000, score_episodes=episodes, score_error=0.1)
    driver.save("early")
    assert best_policy(read_journal(tmp_path)).result.trial_id == "early"


@pytest.mark.parametrize(("early", "shipped"), [(-100, "annealed"), (-70, "early")])
def test_the_annealed_policy_ships_unless_an_earlier_one_is_clearly_better(
    tmp_path, early, shipped
):
    driver = Driver(tmp_path)
    runs = {"early": ("halving", early), "annealed": ("anneal", -150)}
    for trial, (stage, score) in runs.items():
        driver.start(trial, role=Role(trial, "ppo", stage=stage, steps=100).to_dict())
        # The margin is 2.2 standard errors, or 66.
        driver.train(trial, score, score_episodes=11, score_error=30)
        driver.save(trial)
    assert best_policy(read_journal(tmp_path)).result.trial_id == shipped


def test_a_resume_s_anneal_takes_over_once_it_has_finished(tmp_path):
    driver = Driver(tmp_path)
    driver.start("trunk", role=Role("trunk", "ppo", stage="halving").to_dict())
    for trial, stage, score in (("first", 4, -140), ("second", 6, -150)):
        role = Role(trial, "ppo", stage="anneal", steps=100, round=stage)
        driver.start(trial, role=role.to_dict())
        driver.train(trial, score, score_episodes=11, score_error=30)
        driver.save(trial)
        driver.end(trial)
        assert best_policy(read_journal(tmp_path)).result.trial_id == trial
