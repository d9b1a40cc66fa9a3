"""Both trackers, fed from journals that are written by hand, and read back from real stores."""

import html
import json
import math
import random
import re
import shutil

import pytest

from tests.analysis.sweeps import write_bandits, write_learners
from tests.records.journals import Driver, write_confirmation
from tests.tracking.readback import READERS, assert_whole, mlflow_runs
from tests.tracking.toys import RECOMMENDATION, feed_for, send, write_trials
from tune_rl.records.roles import Role


@pytest.fixture(params=["mlflow", "wandb"])
def kind(request, folder, monkeypatch):
    monkeypatch.setenv("WANDB_DATA_DIR", str(folder / "wandb"))  # as in a follower
    return request.param


def learner(rate):
    return {"learner": {"default_policy": {"learner_stats": {"cur_lr": rate}}}}


def test_each_trial_has_its_name_status_parameters_series_and_files(kind, folder):
    driver = Driver(folder)
    config = {"lr": 0.000312345, "schedule": {"shape": "cosine"}, "hiddens": [64, 64]}
    driver.start("007", config, searched=["lr", "schedule.shape"])
    info = learner(0.5) | {"epsilon_per_worker": {"worker_1": 0.4}, "backend": "torch"}
    for score in (1, 9, 8):
        driver.train("007", score, info=info, unknown=math.nan)
        driver.save("007")
    driver.end("007")
    driver.run("008", 50, status="pruned")
    driver.start("009")
    driver.end("009", "failed", "raised an error", "ValueError: no such environment")
    driver.start("010")
    driver.train("010", 99)
    driver.close()

    assert send(kind, folder) is None

    runs = READERS[kind](folder)
    assert_whole(runs, folder)
    states = [runs[trial].state for trial in ("007", "008", "009", "010", "")]
    assert states == ["FINISHED", "FINISHED", "FAILED", "KILLED", "KILLED"]
    assert [trial for trial, run in runs.items() if run.is_best] == ["007"]
    assert runs[""].facts["best_run_id"] == runs["007"].id
    assert runs["009"].facts["error"] == "ValueError: no such environment"
    best = runs["007"]
    assert (best.name, runs["008"].name) == ("BEST 007 lr=0.000312 shape=cosine", "008 lr=0.1")
    assert float(best.params["lr"]) == 0.000312345
    assert best.series["learning_rate"] == [(100, 0.5), (200, 0.5), (300, 0.5)]
    assert best.series["info/epsilon_per_worker/worker_1"][0] == (100, 0.4)
    assert not {"pid", "timestamp", "unknown", "config/lr"} & set(best.series)
    assert json.loads(best.files["config.json"].read_text()) == config
    assert best.files["checkpoints/best/weights.txt"].read_text() == "9"
    assert best.files["checkpoints/final/weights.txt"].read_text() == "8"

    (table,) = (path for name, path in runs[""].files.items() if "leaderboard" in name)
    assert [row[1] for row in json.loads(table.read_text())["data"]] == ["007", "010", "008", "009"]
    every_file = [path for run in runs.values() for path in run.files.values()]
    assert all(path.is_relative_to(folder) for path in every_file)


def test_an_exploit_shows_its_donor_and_mutations_and_loses_no_rewound_result(kind, folder):
    driver = Driver(folder, mutates=True)
    feed = feed_for(kind, folder)
    driver.start("003", {"lr": 1.0, "shape": "linear"})
    driver.train("003", 10)
    lent = driver.save("003")
    driver.start("004", {"lr": 2.0, "shape": "linear"})
    driver.train("004", 1, 2, 3)
    feed.send()
    driver.start("004", {"lr": 1.2, "shape": "cosine"}, origin=lent)
    driver.train("004", 11)
    driver.end("004")
    driver.close()
    feed.send()

    run = READERS[kind](folder)["004"]
    assert run.series["score"] == [(100, 1), (200, 2), (300, 3), (400, 11)]
    assert run.series["timesteps_total"][-1] == (400, 200)
    assert run.series["config/lr"] == [(100, 2), (200, 2), (300, 2), (400, 1.2)]
    assert (run.series["exploit/donor"], run.facts["donors"]) == ([(400, 3)], "003")
    assert float(run.params["lr"]) == 2
    assert json.loads(run.files["exploits.json"].read_text()) == [
        {
            "env_steps": 300,
            "donor": "003",
            "donor_timesteps": 100,
            "mutated": {"lr": 1.2, "shape": "cosine"},
        }
    ]


def test_replayed_steps_replace_their_first_attempt_and_the_trial_keeps_one_run(kind, folder):
    first, feed = Driver(folder), feed_for(kind, folder)
    first.start("a")
    first.train("a", 1)
    saved = first.save("a")
    first.train("a", 2, 3)
    feed.send()
    first.journal.retry("a", "worker died")
    first.start("a", origin=saved)
    first.train("a", 20)
    first.close()
    feed.send()
    before = READERS[kind](folder)
    assert before["a"].series["score"] == [(100, 1), (200, 20)]

    second = Driver(folder)
    second.start("a", origin=saved)
    second.train("a", 200, 300)
    second.end("a")
    second.close()
    feed_for(kind, folder).send()
    after = READERS[kind](folder)
    assert_whole(after, folder)
    assert after["a"].series["score"] == [(100, 1), (200, 200), (300, 300)]
    assert after[""].id == before[""].id
    assert after[""].facts["best_run_id"] == after["a"].id
    assert (after["a"].id == before["a"].id) == (kind == "wandb")  # MLflow cannot delete points


def test_a_run_has_the_number_of_its_trial_whichever_starts_first(kind, folder):
    driver = Driver(folder)
    driver.run("t001", 1)
    driver.run("t000", 2)
    for repeat in ("t001-seed2", "default", "default-seed500"):
        driver.start(repeat, role=Role(repeat.partition("-")[0], "ppo").to_dict())
        driver.train(repeat, 0), driver.end(repeat)
    driver.close()
    assert send(kind, folder) is None
    runs = READERS[kind](folder)
    assert runs["t001"].name.startswith("001")
    assert runs["t000"].name.startswith("BEST 000")
    names = [runs[trial].name for trial in ("t001-seed2", "default", "default-seed500")]
    assert names == ["t001 lr=0.1", "default lr=0.1", "default lr=0.1"]


def test_a_recommendation_leads_and_not_the_highest_score(kind, folder):
    driver = Driver(folder)
    driver.run("t000", 99)
    driver.run("t001", 12)
    driver.journal.recommend(RECOMMENDATION)
    driver.close()
    send(kind, folder)

    sweep = READERS[kind](folder)[""]
    numbers = sweep.facts | {key: points[-1][1] for key, points in sweep.series.items()}
    keys = ["best_score", "best_score_low", "best_score_high", "default_score"]
    assert [numbers[key] for key in keys] == [11.5, 10, 13, 7]
    assert sweep.facts["verdict"] == "better"
    assert sweep.facts["recommendation"] == RECOMMENDATION["text"]
    if kind == "mlflow":
        lead = sweep.facts["mlflow.note.content"].partition("\n")[0]
        assert (html.unescape(lead), "<" in lead) == (RECOMMENDATION["text"], False)
        assert json.loads(sweep.files["best_config.json"].read_text()) == {"lr": 0.2}


def test_the_mark_moves_when_another_trial_takes_the_lead(kind, folder):
    for trial, score in (("a", 1), ("b", 2)):
        driver = Driver(folder)
        driver.run(trial, score)
        driver.close()
        assert send(kind, folder) is None
    runs = READERS[kind](folder)
    assert [(runs[t].is_best, runs[t].name[:4]) for t in "ab"] == [(False, "000 "), (True, "BEST")]
    assert runs[""].facts["best_trial"] == "b"


@pytest.mark.parametrize("deleted", [[""], ["", "a"], ["b"]])
@pytest.mark.parametrize("while_running", [False, True])
def test_deleted_runs_are_rebuilt_and_the_parent_gets_its_children(folder, deleted, while_running):
    from mlflow import MlflowClient

    driver = Driver(write_trials(folder, "a", "b"))
    if not while_running:
        driver.close()
    (feed := feed_for("mlflow", folder)).send()
    client, before = MlflowClient(f"sqlite:///{folder}/mlflow.db"), mlflow_runs(folder)
    for trial in deleted:
        client.delete_run(before[trial].id)
    if while_running:
        driver.close()
    (feed if while_running else feed_for("mlflow", folder)).send()

    runs = mlflow_runs(folder)
    assert_whole(runs, folder)
    assert {trial for trial in runs if runs[trial].id != before[trial].id} == set(deleted)
    assert runs[""].facts["best_run_id"] == runs["b"].id
    views = [v for key, v in client.get_experiment("1").tags.items() if "ViewState" in key]
    assert [runs[""].id in view for view in views] == [True, True]


def charts_of_the_saved_view(folder):
    from mlflow import MlflowClient

    tags = MlflowClient(f"sqlite:///{folder}/mlflow.db").get_experiment("1").tags
    view = json.loads(tags[min(key for key in tags if "ViewState" in key)])
    return [chart["metricKey"] for chart in json.loads(view["state"])["compareRunCharts"]]


def test_the_saved_view_gains_the_charts_of_series_that_begin_late(folder):
    send("mlflow", write_learners(folder))
    names = [key.rpartition("stats/")[2] for key in charts_of_the_saved_view(folder)]
    assert names == ["score", "evaluation/success_rate", "entropy", "mean_q", "grad_gnorm"]


def test_the_shares_of_a_bandits_arms_are_series_with_charts(kind, folder):
    send(kind, write_bandits(folder))
    key = "info/exploration_arms/1/share"
    assert READERS[kind](folder)["adaptive"].series[key] == [(100, 0.5), (200, 0.75)]
    if kind == "mlflow":
        assert key in charts_of_the_saved_view(folder)


def test_what_confirm_found_is_added_to_a_whole_record_and_replaced(kind, folder):
    send(kind, write_trials(folder, "a", "b"))
    for seeds in (3, 4):
        write_confirmation(folder, seeds)
        send(kind, folder)
    sweep = READERS[kind](folder)[""]
    numbers = sweep.facts | {key: points[-1][1] for key, points in sweep.series.items()}
    keys = ["b/score", "b/score_low", "b/score_high", "default/score"]
    assert [numbers[f"confirm/{key}"] for key in keys] == [8.5, 7, 10, 3.5]
    assert (numbers["best_score"], sweep.facts["recommendation"]) == (
        8.5,
        "Use b, going by 4 seeds.",
    )
    (table,) = (p for name, p in sweep.files.items() if re.match("confirm(ation|ed)", name))
    assert json.loads(table.read_text())["data"][0][:5] == ["b", 4, 8.5, 7, 10]


class Unreliable:
    """Passes calls on to a real tracker, and fails some: before they act, or after."""

    def __init__(self, tracker, rng, rate):
        self.tracker, self.rng, self.rate, self.calls = tracker, rng, rate, []

    def settle(self, wait):
        return self.tracker.settle(wait)  # which makes no request

    def __getattr__(self, name):
        def call(*args):
            self.calls.append(name)
            if self.rng.random() < self.rate:
                raise ConnectionError("the request was lost")
            answer = getattr(self.tracker, name)(*args)
            if self.rng.random() < self.rate:
                raise TimeoutError("the answer was lost")
            return answer

        return call


@pytest.mark.parametrize("seed", range(2))
def test_failures_at_any_moment_lose_and_duplicate_nothing(kind, folder, seed):
    rng = random.Random(seed)
    driver, feed = Driver(folder), feed_for(kind, folder)
    feed.tracker = Unreliable(feed.tracker, rng, rate=0.1)
    failures = 0
    for trial in "abc":
        driver.start(trial)
        for _ in range(6):
            driver.train(trial, rng.random())
            try:
                feed.send()
            except OSError:
                failures += 1
        driver.save(trial)
        driver.end(trial)
    driver.close()
    feed.tracker.rate = 0
    feed.send()
    assert send(kind, folder) is None

    runs = READERS[kind](folder)
    assert failures > 0
    assert_whole(runs, folder)
    assert all("checkpoints/final/weights.txt" in runs[trial].files for trial in "abc")


def test_a_result_costs_one_call_and_a_whole_record_costs_none(kind, folder):
    driver, feed = Driver(folder), feed_for(kind, folder)
    for trial in "abcd":
        driver.run(trial, 1)
    driver.start("e")
    feed.send()
    feed.tracker = counted = Unreliable(feed.tracker, random.Random(0), rate=0)
    feed.send()
    driver.train("e", 1, 2, 3)
    feed.send()
    assert counted.calls == ["log"]

    driver.close()
    feed.send()
    again = feed_for(kind, folder)
    again.tracker = counted = Unreliable(again.tracker, random.Random(0), rate=0)
    again.send()
    assert counted.calls == ["connect"]


def test_any_name_is_logged_and_no_secret_is(kind, folder):
    driver = Driver(folder, name="a/b: 'c' <b>")
    config = {"a[0]?": "x" * 7000, "db": "postgresql://me:hunter2@db/x", "none": None, "_k": "|<i>"}
    driver.start("weird/../id", config, searched=["db", "_k"])
    names = {"red#1": 1, "red@1": 2, "..": 3, "": 4, "玩家": 5, "x" * 300: 6}
    driver.train("weird/../id", 1, reward=names, _step=7)
    driver.save("weird/../id")
    driver.end("weird/../id")
    driver.start("b", {"db": 3, "_k": [1]}, searched=["db", "_k"])
    driver.end("b", "failed", "raised an error", "OSError: https://me:hunter2@host refused")
    driver.close()

    assert send(kind, folder) is None

    runs = READERS[kind](folder)
    series = runs["weird/../id"].series
    assert sorted(v[0][1] for k, v in series.items() if k.startswith(("reward", "step"))) == [
        *range(1, 8)
    ]
    written = [p for p in folder.rglob("*") if p.is_file() and p.name != "journal.jsonl"]
    assert not [path for path in written if b"hunter2" in path.read_bytes()]
    assert "<i>" not in runs[""].facts.get("mlflow.note.content", "")


def test_a_diverged_trial_does_not_go_on_showing_its_last_good_score(folder):
    driver = Driver(folder)
    driver.run("a", 5, math.inf)
    driver.close()
    send("mlflow", folder)
    assert math.isnan(mlflow_runs(folder)["a"].series["score"][-1][1])


@pytest.mark.parametrize(("setting", "expected"), [("winner", ["b"]), ("none", [])])
def test_checkpoints_can_be_limited(folder, setting, expected):
    driver = Driver(folder)
    for trial, score in (("a", 1), ("b", 2)):
        driver.start(trial)
        driver.train(trial, score)
        driver.save(trial)
        driver.end(trial)
    driver.close()
    send("mlflow", folder, checkpoints=setting)
    runs = mlflow_runs(folder)
    assert [t for t in "ab" if "checkpoints/best/weights.txt" in runs[t].files] == expected


def test_a_checkpoint_that_cannot_be_read_holds_up_nothing_and_follows_later(kind, folder):
    driver = Driver(folder)
    driver.start("a")
    driver.train("a", 1)
    path, _ = driver.save("a")
    remote = folder.parent / "bucket"
    driver.journal.checkpoint("a", remote.as_uri())
    driver.end("a")
    driver.run("b", 2)
    driver.close()

    assert send(kind, folder).startswith("files are missing for 1 trial(s); for a")
    assert_whole(READERS[kind](folder), folder)

    shutil.copytree(path, remote)
    shutil.copytree(path, remote / "inner")
    assert send(kind, folder) is None
    runs = READERS[kind](folder)
    assert_whole(runs, folder)
    assert runs["a"].files["checkpoints/final/weights.txt"].read_text() == "1"
    assert runs["a"].files["checkpoints/final/inner/weights.txt"].read_text() == "1"
