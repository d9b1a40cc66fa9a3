"""The real W&B client, online, against a stand-in on loopback."""

import contextlib
import threading
import time

import pytest

from tests.records.journals import Driver
from tests.tracking.readback import assert_whole
from tests.tracking.toys import write_trials
from tests.tracking.wandb_server import USER, Refusal, WandbServer
from tests.trainers import run_python, wait_until
from tune_rl import ConfigError
from tune_rl.tracking import TrackerError, WandbCallback, sync

pytestmark = pytest.mark.slow


@pytest.fixture
def server(monkeypatch):
    server = WandbServer().start()
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()
    assert server.strays == []


def send(folder, timeout=10):
    return sync(folder, {"wandb": {"timeout": timeout}})


def test_a_record_arrives_whole_and_is_not_sent_twice(server, tmp_path):
    (where,) = send(write_trials(tmp_path, "a", "b"))
    assert f"/{USER}/tune-rl/runs/" in where
    runs = server.read_back()
    assert_whole(runs, tmp_path)
    assert runs["b"].files["checkpoints/best/weights.txt"] == b"98"
    assert not list(tmp_path.glob("wandb/run-*/artifacts"))

    operations = set()
    server.intercept = lambda operation, run: operations.add(operation)
    send(tmp_path)
    assert not operations & {"UpsertBucket", "history", "upload"}


@pytest.mark.parametrize(
    ("refused", "status", "cause"),
    [
        ("CreateArtifact", 403, "quota"),
        ("upload", 403, "have failed"),
        ("history", 400, "has not taken the run's history"),
        ("UpsertBucket", 403, "quota"),
    ],
)
def test_a_refused_run_is_sent_again_and_holds_up_no_other(
    server, tmp_path, refused, status, cause
):
    def refuse(operation, run):
        if operation == refused and run.startswith("000"):
            raise Refusal(status, "over quota")

    server.intercept = refuse
    with pytest.raises(TrackerError, match=cause):
        send(write_trials(tmp_path, "a", "b"))
    (later,) = (run for run in server.runs.values() if run["displayName"].startswith("BEST"))
    assert (later["exit"], len(later["history"])) == (0, 2)

    touched = set()
    server.intercept = lambda operation, run: touched.add((operation, run))
    send(tmp_path)
    # It is only looked up, to see whether it has been deleted.
    assert {operation for operation, run in touched if run == later["displayName"]} == {"Run"}
    runs = server.read_back()
    assert_whole(runs, tmp_path)
    assert runs["a"].files["checkpoints/final/weights.txt"] == b"97"


def test_a_slow_upload_is_not_cancelled_and_later_trials_pass_it(server, tmp_path):
    def has_finished(name):
        return any(r["displayName"][:4] == name and r["exit"] == 0 for r in [*server.runs.values()])

    passed, timeout = threading.Event(), 10

    def dawdle(operation, run):
        if operation == "upload" and run.startswith("000") and not passed.is_set():
            with contextlib.suppress(AssertionError):
                wait_until(lambda: has_finished("BEST"))
                time.sleep(1.2 * timeout)
                passed.set()

    server.intercept = dawdle
    send(write_trials(tmp_path, "a", "b"), timeout)
    assert passed.is_set()
    assert server.read_back()["a"].files["checkpoints/final/weights.txt"] == b"97"


def test_a_resumed_trial_goes_on_in_its_run(server, tmp_path):
    first = Driver(tmp_path)
    first.start("a")
    first.train("a", 1, 2)
    saved = first.save("a")
    first.close()
    send(tmp_path)
    second = Driver(tmp_path)
    second.start("a", origin=saved)
    second.train("a", 3)
    second.end("a")
    second.close()
    send(tmp_path)
    assert server.read_back()["a"].series["score"] == [(100, 1), (200, 2), (300, 3)]


def test_a_wrong_entity_fails_at_the_start(server, tmp_path):
    with pytest.raises(ConfigError, match=r"entity 'nobody'.*not found"):
        WandbCallback(entity="nobody", folder=tmp_path).check()
    right = WandbCallback(entity=USER, folder=tmp_path)
    right.check()
    right.close()
    assert server.runs == {}


def test_a_report_is_published(server, tmp_path):
    send(write_trials(tmp_path, "a"))
    code = "import sys, tune_rl.tracking as t; print(t.wandb_report(sys.argv[1]).url)"
    assert "/reports/" in run_python(code, tmp_path)
    assert [report["projectName"] for report in server.reports] == ["tune-rl"]


def test_a_run_that_was_deleted_is_sent_again_under_a_new_id(server, tmp_path):
    send(write_trials(tmp_path, "a", "b"))
    before = server.read_back()
    server.delete(before["a"].id)
    send(tmp_path)
    runs = server.read_back()
    assert_whole(runs, tmp_path)
    assert (runs["a"].id != before["a"].id, runs["b"].id) == (True, before["b"].id)
