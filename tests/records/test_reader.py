import json
import random
import shutil
import subprocess
import sys

import pytest

from tests.records.journals import Driver
from tune_rl.errors import ConfigError
from tune_rl.records.journal import JOURNAL_FILE
from tune_rl.records.reader import JournalReader, read_journal


def scores(results):
    return [result.metrics["score"] for result in results]


def test_a_restart_removes_what_came_after_its_checkpoint(tmp_path):
    first = Driver(tmp_path)
    first.start("a")
    first.train("a", 1, 2)
    older = first.save("a")
    first.train("a", 3)
    first.save("a")
    first.train("a", 4)
    first.close()
    trial = read_journal(tmp_path).trials["a"]
    assert (trial.status, scores(trial.results)) == ("interrupted", [1, 2, 3, 4])

    second = Driver(tmp_path)
    second.start("a", origin=older)
    second.train("a", 30)
    trial = read_journal(tmp_path).trials["a"]
    assert (trial.status, trial.stop_reason) == ("running", None)
    assert scores(trial.results) == [1, 2, 30]
    assert [checkpoint.path for checkpoint in trial.checkpoints] == [older[0]]

    second.start("a")
    assert read_journal(tmp_path).trials["a"].results == []


def exploited(folder):
    """Trial "weak" takes 300 steps, and then one more from "strong" at step 200."""
    driver = Driver(folder)
    driver.start("strong", {"lr": 1})
    driver.train("strong", 10, 20)
    lent = driver.save("strong")
    driver.start("weak", {"lr": 2})
    driver.train("weak", 1)
    driver.save("weak")
    driver.train("weak", 2, 3)
    driver.start("weak", {"lr": 3}, origin=lent)
    driver.train("weak", 31)
    return driver, lent


def test_an_exploit_keeps_the_rewound_results_and_names_its_donor(tmp_path):
    exploited(tmp_path)
    weak = read_journal(tmp_path).trials["weak"]
    assert [(r.timesteps, r.env_steps) for r in weak.results] == [
        (100, 100),
        (200, 200),
        (300, 300),
        (300, 400),
    ]
    assert [(e.donor, e.timesteps, e.config) for e in weak.exploits] == [("strong", 200, {"lr": 3})]
    assert (weak.initial_config, weak.config) == ({"lr": 2}, {"lr": 3})
    assert scores(weak.lineage()) == [10, 20, 31]
    assert weak.config_history() == [(0, {"lr": 1}), (200, {"lr": 3})]


def test_the_same_exploit_is_a_replay_only_after_a_break(tmp_path):
    driver, lent = exploited(tmp_path)
    driver.journal.retry("weak", "worker died")
    driver.start("weak", {"lr": 3}, origin=lent)
    driver.train("weak", 32)
    weak = read_journal(tmp_path).trials["weak"]
    assert (scores(weak.results), len(weak.exploits)) == ([1, 2, 3, 32], 1)

    driver.start("weak", {"lr": 3}, origin=lent)
    driver.train("weak", 33)
    weak = read_journal(tmp_path).trials["weak"]
    assert (scores(weak.results), len(weak.exploits)) == ([1, 2, 3, 32, 33], 2)


def test_a_lineage_keeps_the_steps_that_its_donor_later_replayed(tmp_path):
    driver, _ = exploited(tmp_path)
    driver.start("strong", {"lr": 1})
    driver.train("strong", -1, -2)
    assert scores(read_journal(tmp_path).trials["weak"].lineage()) == [10, 20, 31]


def test_restart_point_is_the_newest_checkpoint_that_is_still_there(tmp_path):
    driver, (lent, _) = exploited(tmp_path)

    def point():
        checkpoint, config = read_journal(tmp_path).trials["weak"].restart_point()
        return checkpoint and checkpoint.result.metrics["score"], config["lr"]

    own, _ = driver.save("weak")
    assert point() == (31, 3)
    shutil.rmtree(own)
    assert point() == (20, 3)
    shutil.rmtree(lent)
    assert point() == (1, 2)
    shutil.rmtree(tmp_path / "trials")
    assert point() == (None, 2)


def test_a_checkpoint_is_found_by_its_path_or_else_placed_by_the_next_result(tmp_path):
    driver = Driver(tmp_path)
    driver.start("a")
    driver.train("a", 1)
    path, result = driver.save("a")
    driver.train("a", 2, 3)
    driver.journal.start("a", {}, checkpoint="/somewhere/else")
    driver.journal.result("a", {"score": 30, "timesteps_total": 300})
    assert scores(read_journal(tmp_path).trials["a"].results) == [1, 2, 30]
    driver.journal.start("a", {}, checkpoint=path)
    assert scores(read_journal(tmp_path).trials["a"].results) == [result["score"]]


@pytest.mark.parametrize("seed", range(20))
def test_under_any_mix_of_exploits_and_crashes_a_lineage_explains_the_score(tmp_path, seed):
    rng = random.Random(seed)
    driver = Driver(tmp_path)
    follower = JournalReader(tmp_path, keep_metrics=False)
    rates, origins = {}, {}
    for trial in "abc":
        rates[trial] = rng.random()
        origins[trial] = [(None, rates[trial])]
        driver.start(trial, {"lr": rates[trial]})
        driver.train(trial, rates[trial])
    for _ in range(60):
        trial, donor = rng.sample("abc", 2)
        action = rng.choice(["save", "exploit", "crash", "train"])
        if action == "save" and driver.latest[trial].get("trial_id") == trial:
            origins[trial].append((driver.save(trial), rates[trial]))
        elif action == "exploit" and driver.latest[donor].get("trial_id") == donor:
            rates[trial] = rng.random()
            origins[trial].append((driver.save(donor), rates[trial]))
            driver.start(trial, {"lr": rates[trial]}, origins[trial][-1][0])
        elif action == "crash":
            del origins[trial][rng.randint(1, len(origins[trial])) :]
            origin, rates[trial] = origins[trial][-1]
            driver.journal.retry(trial, "crash")
            driver.start(trial, {"lr": rates[trial]}, origin)
        driver.train(trial, driver.latest[trial].get("score", 0) + rates[trial])
        follower.refresh()

    for trial in read_journal(tmp_path).trials.values():
        lineage = trial.lineage()
        assert trial.last("score") == pytest.approx(sum(r.config["lr"] for r in lineage))
        assert [r.timesteps for r in lineage] == [100 * (i + 1) for i in range(len(lineage))]
        assert [r.env_steps for r in trial.results][-1] == 100 * len(trial.results)
        followed = follower.sweep.trials[trial.id].results
        assert list(follower.metrics_of(followed)) == [r.metrics for r in trial.results]


def test_a_torn_last_line_is_ignored_and_then_cut_off(tmp_path):
    Driver(tmp_path).run("a", 1)
    with (tmp_path / JOURNAL_FILE).open("a") as file:
        file.write('{"event":"start","ti')
    sweep_id = read_journal(tmp_path).id
    Driver(tmp_path).run("b", 2)
    sweep = read_journal(tmp_path)
    assert (sweep.id, list(sweep.trials)) == (sweep_id, ["a", "b"])


def test_damage_and_other_formats_are_named(tmp_path):
    with pytest.raises(ConfigError, match="holds no sweep"):
        read_journal(tmp_path)
    Driver(tmp_path).run("a", 1)
    path = tmp_path / JOURNAL_FILE
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:3], "\0\0\n", *lines[3:]]))
    with pytest.raises(ConfigError, match="line 4, is damaged"):
        read_journal(tmp_path)
    path.write_text(json.dumps({"event": "sweep", "format": 4}) + "\n")
    for use in (read_journal, Driver):
        with pytest.raises(ConfigError, match="format 4"):
            use(tmp_path)


def test_checkpoints_move_with_the_folder_and_uris_stay(tmp_path):
    driver = Driver(tmp_path / "old")
    driver.start("a")
    driver.train("a", 1)
    driver.save("a")
    driver.train("a", 2)
    driver.journal.checkpoint("a", "s3://bucket/a/checkpoint_2")
    (tmp_path / "old").rename(tmp_path / "new")
    local, remote = read_journal(tmp_path / "new").trials["a"].checkpoints
    assert local.path == tmp_path / "new/trials/a/checkpoint_1"
    assert (remote.path, remote.location) == (None, "s3://bucket/a/checkpoint_2")


def test_the_trials_of_a_killed_driver_are_interrupted(tmp_path):
    script = (
        "import sys; from tests.records.journals import Driver\n"
        "d = Driver(sys.argv[1]); d.run('a', 1); d.start('b'); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        assert read_journal(tmp_path).trials["b"].status == "running"
        driver.kill()
    sweep = read_journal(tmp_path)
    assert not sweep.running
    assert [trial.status for trial in sweep.trials.values()] == ["finished", "interrupted"]


def test_a_follower_holds_only_what_ranks_even_when_the_metric_changes(tmp_path):
    first = Driver(tmp_path)
    first.run("a", 1, loss=0.5)
    follower = JournalReader(tmp_path, keep_metrics=False)
    assert follower.refresh() == {"a"}
    assert follower.refresh() == set()
    assert "loss" not in follower.sweep.trials["a"].results[0].metrics
    Driver(tmp_path, metric="loss")
    follower.refresh()
    assert follower.sweep.trials["a"].last("loss") == 0.5


def test_a_recommendation_stands_until_a_trial_starts(tmp_path):
    driver = Driver(tmp_path)
    driver.run("a", 1)
    assert read_journal(tmp_path).recommendation is None
    driver.journal.recommend({"trial": "a", "interval": (0, 1)})
    driver.journal.recommend({"trial": "a", "interval": (0, 2)})
    driver.close()
    driver = Driver(tmp_path)
    assert read_journal(tmp_path).recommendation == {"trial": "a", "interval": [0, 2]}
    driver.start("b")
    assert read_journal(tmp_path).recommendation is None


@pytest.mark.parametrize("keep_metrics", [True, False])
def test_steps_spent_count_what_a_restart_went_back_on(tmp_path, keep_metrics):
    driver, _ = exploited(tmp_path)
    costs = {"env_steps_this_iter": 230, "evaluation_steps_this_iter": 30}
    driver.start("a")
    driver.train("a", 1, **costs)
    saved = driver.save("a")
    driver.train("a", 2, **costs)
    driver.start("a", origin=saved)
    driver.train("a", 2, **costs)
    reader = JournalReader(tmp_path, keep_metrics)
    reader.refresh()
    spent = {t.id: (t.steps_spent, t.evaluation_steps) for t in reader.sweep.trials.values()}
    assert spent == {"strong": (200, 0), "weak": (400, 0), "a": (690, 90)}
    assert reader.sweep.steps_spent == 1290
