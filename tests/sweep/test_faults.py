"""Faults of the machine in the middle of a sweep, on real Ray."""

import contextlib
import ctypes
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from tests.sweep.small import Sign, small_sweep
from tests.trainers import wait_until
from tune_rl import ConfigError, ConfigWarning, run_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.cli import main
from tune_rl.errors import StorageError
from tune_rl.records.reader import read_journal
from tune_rl.sweep import extend_sweep, resume_sweep

COMMAND = [sys.executable, "-m", "tune_rl.cli"]
SIMULATOR = "tests.sweep.test_faults:Simulator"


class Simulator(Sign):
    """In a trial it prints, and starts a subprocess in a session of its own, as simulators do."""

    def __init__(self, config=None):
        super().__init__(config)
        self.in_trial = "default_worker" in sys.argv[0]
        if self.in_trial and self.config.get("fault") == "bad start":
            raise ValueError("no licence")
        flag = self.config.get("flag")
        if self.in_trial and self.config.get("fault") == "die at start" and os.path.exists(flag):
            os.remove(flag)
            os._exit(1)

    def strike(self, fault):
        print("my own line")
        print("my own warning", file=sys.stderr)
        if fault == "segfault":
            ctypes.string_at(0)
        if fault == "damage" and os.path.exists(self.config["flag"]):
            os.remove(self.config["flag"])
            truncate(read_journal(self.config["folder"]).trials["t000"].checkpoints[-1])
            os._exit(1)
        if fault == "subprocess":
            polite = subprocess.Popen(["sleep", "600"])
            polite.terminate()
            polite.wait()
            subprocess.Popen(["sleep", "600"], start_new_session=True)
        return 0


def held_sweep(tmp_path, fault=None):
    """It stands still in its second trial, after a checkpoint, for as long as `flag` exists."""
    (tmp_path / "flag").touch()
    hold = {"hold": "after a finish", "flag": str(tmp_path / "flag"), "fault": fault}
    return small_sweep(
        {"env_config": hold | {"folder": str(tmp_path / "out")}},
        env=SIMULATOR,
        max_concurrent_trials=1,
        max_retries=0,
    )


def statuses(folder):
    return [trial.status for trial in read_journal(folder).trials.values()]


def assert_resumes_whole(folder):
    before = read_journal(folder).trials
    resume_sweep(folder, progress=False)
    after = read_journal(folder).trials
    assert statuses(folder) == ["finished"] * 3
    assert after["t000"].steps_spent == before["t000"].steps_spent
    assert [result.timesteps for result in after["t001"].results] == [100, 200, 300, 400]


def fill_the_checkpoints_disk(out):
    """Returns what undoes it."""
    number = len(read_journal(out).trials["t001"].saved)
    link = out / "trials" / "t001" / f"checkpoint_{number:06d}" / "manifest.json"
    link.parent.mkdir()
    link.symlink_to("/dev/full")
    return link.unlink


def fill_the_journals_disk(out):
    files = psutil.Process().open_files()
    (journal,) = (f for f in files if f.path == str(out / "journal.jsonl") and f.mode == "a")
    with open("/dev/full", "wb") as full:
        os.dup2(full.fileno(), journal.fd)
    return lambda: None


def move_the_folder(out):
    moved = out.rename(out.with_name("moved"))

    def move_back():
        shutil.rmtree(out, ignore_errors=True)
        moved.rename(out)

    return move_back


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (fill_the_checkpoints_disk, "checkpoint in .*/trials/t001: .*No space left on device"),
        (fill_the_journals_disk, "write .*/journal.jsonl: No space left on device"),
        (move_the_folder, "checkpoint in .*/trials/t001: .*has been moved"),
    ],
)
def test_failed_writes_stop_the_sweep_and_fail_no_trial(local_ray, tmp_path, capfd, fault, message):
    def strike():
        try:
            wait_until((tmp_path / "held").exists, 300)
            return fault(out)
        finally:
            (tmp_path / "flag").unlink()

    out, sweep = tmp_path / "out", held_sweep(tmp_path)
    with ThreadPoolExecutor() as pool:
        struck = pool.submit(strike)
        with pytest.raises(StorageError, match=message):
            run_sweep(sweep, out)
        struck.result()()
    assert "Traceback" not in "".join(capfd.readouterr())
    assert statuses(out) == ["finished", "interrupted"]
    assert not (out / "best").exists()
    assert_resumes_whole(out)


def truncate(checkpoint):
    os.truncate(Path(checkpoint.location, "run0-policy0.safetensors"), 100)


@pytest.mark.slow
def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_costs_no_retry(local_ray, tmp_path):
    sweep = held_sweep(tmp_path, "damage") | {"trials": 1, "max_retries": 1}
    del sweep["config"]["env_config"]["hold"]
    message = "checkpoint_000001/.* is truncated.* t000 goes on from its checkpoint at 100 steps"
    with pytest.warns(ConfigWarning, match=message):
        run_sweep(sweep, tmp_path / "out", progress=False)
    trial = read_journal(tmp_path / "out").trials["t000"]
    assert [result.timesteps for result in trial.results] == [100, 200, 300, 400]
    assert trial.status == "finished"


@pytest.mark.slow
def test_with_no_intact_checkpoint_left_a_trial_starts_again(finished):
    best = json.loads((finished / "summary.json").read_text())["best"]["id"]
    for checkpoint in read_journal(finished).trials[best].checkpoints:
        truncate(checkpoint)
    resume_sweep(finished)  # which keeps best/, a whole copy
    assert read_manifest(finished / "best")["counters"]["timesteps_total"] > 0
    shutil.rmtree(finished / "best")
    with pytest.warns(ConfigWarning, match=f"truncated.* best/ cannot hold trial {best}"):
        resume_sweep(finished)
    with pytest.warns(ConfigWarning, match=f"{best} goes on from step 0"):
        summary = extend_sweep(finished, 500, top=1, progress=False)
    assert {t["id"]: t["timesteps_total"] for t in summary["trials"]}[best] == 500


@pytest.mark.slow
def test_a_checkpoint_that_cannot_be_read_is_not_given_up(finished):
    best = json.loads((finished / "summary.json").read_text())["best"]["id"]
    manifest = read_journal(finished).trials[best].checkpoints[-1].path / "manifest.json"
    kept = manifest.rename(finished / "kept")
    manifest.symlink_to("/proc/self/mem")  # a file whose first page gives an I/O error
    result = CliRunner().invoke(main, ["extend", str(finished), "--top", "1"])
    assert result.exit_code == 3
    assert re.search("Input/output error. When that is mended, go on with", result.output)
    kept.replace(manifest)
    resume_sweep(finished, progress=False)
    assert read_journal(finished).trials[best].timesteps == 800


def test_another_trials_policy_does_not_pass_for_the_winners(finished):
    winner, other, _ = json.loads((finished / "summary.json").read_text())["trials"]
    trials = read_journal(finished).trials
    shutil.rmtree(finished / "best")
    shutil.copytree(trials[other["id"]].checkpoints[-1].path, finished / "best")
    for checkpoint in trials[winner["id"]].checkpoints:
        truncate(checkpoint)
    with pytest.warns(ConfigWarning, match="truncated"):
        resume_sweep(finished)
    assert [path.name for path in finished.glob("*best")] == ["earlier_best"]


@pytest.mark.slow
def test_a_trial_that_dies_as_it_takes_over_an_actor_is_retried(local_ray, tmp_path):
    (tmp_path / "flag").touch()
    sweep = small_sweep(
        {"env_config": {"flag": str(tmp_path / "flag")}},
        env=SIMULATOR,
        space={"env_config.fault": {"grid": ["none", "die at start"]}},
        trials=1,
        max_concurrent_trials=1,
        max_retries=1,
    )
    run_sweep(sweep, tmp_path / "out", progress=False)
    trials = read_journal(tmp_path / "out").trials.values()
    assert [(trial.status, trial.retries) for trial in trials] == [("finished", 0), ("finished", 1)]


def test_resume_on_too_small_a_cluster_fails_no_trial(finished):
    saved = json.loads((finished / "sweep.json").read_text())
    saved["searches"]["dqn"]["config"]["num_cpus_for_driver"] = 64
    (finished / "sweep.json").write_text(json.dumps(saved))
    with pytest.raises(ConfigError, match="needs 64 CPUs"):
        resume_sweep(finished, trials=4)
    assert statuses(finished) == ["finished"] * 3


@pytest.mark.slow
def test_a_segfault_is_named_and_only_the_users_own_lines_are_printed(tmp_path):
    sweep = small_sweep(
        env=SIMULATOR,
        space={"env_config.fault": {"grid": ["bad start", "segfault", "none"]}},
        trials=1,
        max_concurrent_trials=1,
        max_retries=0,
    )
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    command = [*COMMAND, "run", tmp_path / "sweep.json", "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    trials = read_journal(tmp_path / "out").trials
    assert trials["t001"].cause == "Its process crashed: Segmentation fault"
    assert "in strike" in trials["t001"].error
    assert f"t001 failed at 200 steps: {trials['t001'].cause}" in done.stderr
    assert "my own line" in done.stdout
    assert "my own warning" in done.stderr
    for chatter in ("raylet", "*** SIG", "logging.cc", "creation task", "Traceback (", "/ray/"):
        assert chatter not in done.stdout + done.stderr


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_stops_the_sweep_and_all_its_processes(tmp_path, name):
    out, log = tmp_path / "out", tmp_path / "log"
    sweep = held_sweep(tmp_path, "subprocess")
    (tmp_path / "sweep.json").write_text(json.dumps(sweep))
    terminal, output = (
        os.openpty() if name == "SIGHUP" else (None, os.open(log, os.O_CREAT | os.O_WRONLY))
    )
    command = [*COMMAND, "run", tmp_path / "sweep.json", "--out", out]
    driver = psutil.Popen(command, stdout=output, stderr=output, start_new_session=True)
    os.close(output)

    def is_held():
        assert driver.poll() is None
        if terminal and select.select([terminal], [], [], 0)[0]:
            os.read(terminal, 1 << 16)
        return (tmp_path / "held").exists()

    family = []
    try:
        wait_until(is_held, 300)
        family = driver.children(recursive=True)
        assert "sleep" in [process.name() for process in family]
        if name == "SIGTERM":  # as Slurm sends it
            for process in [driver, *family]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.terminate()
        elif name == "SIGHUP":  # as a shell passes it on
            os.close(terminal)
            os.killpg(driver.pid, signal.SIGHUP)
        else:
            driver.kill()
        (tmp_path / "flag").unlink()
        assert driver.wait(300) == (-signal.SIGKILL if name == "SIGKILL" else 130)
        wait_until(lambda: not any(map(is_alive, family)))
    finally:
        for process in filter(is_alive, [driver, *family]):
            process.kill()
    assert statuses(out) == ["finished", "interrupted"]
    assert (out / "summary.json").exists() == (name != "SIGKILL")
    if name == "SIGTERM":
        assert log.read_text().endswith(f"Interrupted. Go on with: tune-rl resume {out}\n")
        assert not re.search(r"\*\*\*|Traceback|raylet", log.read_text())
