"""Puts random faults into one `auto` sweep, resumes it after each, and checks what is left.

python -m benchmarks.chaos [--seed 0] [--faults 50] [--budget 32] [--out runs/chaos]

The seed fixes the faults and their order. It needs Linux. It signals only its own descendants.
"""

import argparse
import contextlib
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil

from tests.sweep.small import Sign
from tests.tracking.readback import READERS, assert_whole
from tune_rl import load_policy
from tune_rl.records.reader import read_journal

STEPS = 2000
OUTAGE_S = 10
PATIENCE_S = 600
STORAGE_FAILED, INTERRUPTED = 3, 130


class Slow(Sign):
    """Takes time but no CPU, has a simulator's subprocess, and hangs once if it finds a flag."""

    def __init__(self, config):
        super().__init__(config)
        self.simulator = subprocess.Popen(["sleep", "9999"], start_new_session=True)

    def close(self):
        self.simulator.terminate()
        self.simulator.wait()

    def step(self, action):
        time.sleep(0.004)
        with contextlib.suppress(FileNotFoundError):
            os.remove(f"{self.config['hang']}-{os.getpid()}")
            time.sleep(9999)
        return super().step(action)


def sweep_file(root, budget):
    return {
        "algorithm": "ppo",
        "env": "benchmarks.chaos:Slow",
        "searcher": "auto",
        "timesteps": STEPS,
        "budget": budget,
        "max_retries": 10,
        "max_concurrent_trials": 2,
        "tracking": {"mlflow": {}, "wandb": {"offline": True}},
        "config": {
            "env_config": {"hang": str(root / "hang")},
            "num_workers": 1,
            "num_cpus_per_worker": 0,
            "worker_timeout_s": 15,
            "train_batch_size": 100,
            "model.fcnet_hiddens": [8],
        },
    }


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def send(process, number):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)


class Chaos:
    def __init__(self, root, seed, budget):
        self.root, self.folder, self.budget = root, root / "sweep", budget
        self.random = random.Random(seed)
        self.family = set()  # every process that has been seen under a driver
        self.ended = {}  # each trial that has been seen to end, and its results then
        self.starts = 0
        (root / "sweep.json").write_text(json.dumps(sweep_file(root, budget)))

    def start(self):
        words = ["run", self.root / "sweep.json", "--out"] if not self.starts else ["resume"]
        self.starts += 1
        self.log = self.root / f"{self.starts}.log"
        with self.log.open("w") as log:
            self.driver = psutil.Popen(
                [sys.executable, "-m", "tune_rl.cli", *words, self.folder],
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def descendants(self, name=""):
        found = []
        with contextlib.suppress(psutil.NoSuchProcess):
            self.family.update(children := self.driver.children(recursive=True))
            for child in children:
                with contextlib.suppress(psutil.Error):
                    found += [child] * (name in " ".join(child.cmdline()))
        return found

    def wait(self, condition, may_exit=False):
        deadline = time.monotonic() + PATIENCE_S
        while not (found := condition()):
            assert may_exit or self.driver.poll() is None, f"the sweep ended: see {self.log}"
            assert time.monotonic() < deadline, f"the sweep is stuck: see {self.log}"
            self.descendants()
            time.sleep(0.5)
        return found

    def any_of(self, name):
        """Does not draw on the seed, whose sequence must not depend on timing."""
        return random.choice(self.wait(lambda: self.descendants(name)))

    def sweep(self):
        sweep = read_journal(self.folder)
        for trial in sweep.trials.values():
            assert trial.status != "failed", f"{trial.id} failed: {trial.error}"
            if trial.status in ("finished", "pruned"):
                self.ended.setdefault(trial.id, [result.time for result in trial.results])
        return sweep

    def wait_for_steps(self, steps):
        """Until that many are spent, and at least one more result has come."""
        self.wait((self.folder / "journal.jsonl").exists)
        before = self.sweep().steps_spent
        self.wait(lambda: self.sweep().steps_spent > max(steps, before))

    def expect_exit(self, *statuses):
        self.wait(lambda: self.driver.poll() is not None, may_exit=True)
        printed = self.log.read_text()
        assert self.driver.returncode in statuses, f"status {self.driver.returncode}: {self.log}"
        assert not re.search(r"Traceback \(|\*\*\* SIG|\(raylet", printed), f"noise in {self.log}"
        assert printed.count("Error: Could not") == (statuses == (STORAGE_FAILED,)), self.log
        self.wait(lambda: not any(map(is_alive, self.family)), may_exit=True)

    def stop(self, number, whom="driver"):
        family = self.descendants()
        if whom == "group":
            os.killpg(self.driver.pid, number)
        else:
            for process in [self.driver, *(family if whom == "all" else ())]:
                send(process, number)
        self.expect_exit(-number if number == signal.SIGKILL else INTERRUPTED)

    def sigterm_while_starting(self):
        self.stop(signal.SIGKILL)
        self.start()
        self.any_of(self.random.choice(["janitor", "gcs_server", "raylet/raylet", "ray::"]))
        self.stop(signal.SIGTERM)

    def signal_one(self, name, number):
        send(self.any_of(name), number)

    def hang_a_step(self):
        """In a trial's own process, that is a step of evaluation."""
        (self.root / f"hang-{self.any_of('PPOTrainer').pid}").touch()

    def fail_checkpoint_writes(self):
        def limit():
            for trial in self.descendants("PPOTrainer"):
                with contextlib.suppress(psutil.NoSuchProcess):
                    trial.rlimit(psutil.RLIMIT_FSIZE, (500, 500))
            return self.driver.poll() is not None

        self.wait(limit, may_exit=True)
        self.expect_exit(STORAGE_FAILED)

    def fail_journal_writes(self):
        size = (self.folder / "journal.jsonl").stat().st_size + self.random.randrange(5000)
        self.driver.rlimit(psutil.RLIMIT_FSIZE, (size, size))
        self.expect_exit(STORAGE_FAILED)

    def damage_a_checkpoint(self, then):
        def running():
            trials = self.sweep().trials.values()
            return [trial for trial in trials if trial.status == "running" and trial.checkpoints]

        trial, pattern = self.wait(running)[-1], self.random.choice(["*.json", "*.safetensors"])
        if then == "driver":
            self.stop(signal.SIGKILL)
            trial = self.sweep().trials[trial.id]
        if trial.status != "finished":
            for file in trial.checkpoints[-1].path.glob(pattern):
                os.truncate(file, file.stat().st_size // 2)
        for process in self.descendants("PPOTrainer") if then == "trial" else ():
            send(process, signal.SIGKILL)

    def freeze_a_tracker(self):
        send(follower := self.any_of("tracking.follower"), signal.SIGSTOP)
        threading.Timer(OUTAGE_S, send, [follower, signal.SIGCONT]).start()

    def lock_mlflow(self):
        self.wait((self.folder / "mlflow.db").exists)
        store = sqlite3.connect(self.folder / "mlflow.db", PATIENCE_S, check_same_thread=False)
        store.execute("begin exclusive")
        threading.Timer(OUTAGE_S, store.close).start()

    def move(self, running):
        if not running:
            self.stop(signal.SIGINT, "group")
        old, self.folder = self.folder, self.folder.rename(self.root / f"moved {self.starts}%20")
        if running:
            self.expect_exit(STORAGE_FAILED)
            shutil.rmtree(old, ignore_errors=True)  # what was written there meanwhile

    def faults(self):
        return {
            "Ctrl-C": partial(self.stop, signal.SIGINT, "group"),
            "SIGTERM": partial(self.stop, signal.SIGTERM),
            "SIGTERM to every process": partial(self.stop, signal.SIGTERM, "all"),
            "SIGTERM while starting": self.sigterm_while_starting,
            "SIGHUP": partial(self.stop, signal.SIGHUP, "group"),
            "SIGKILL": partial(self.stop, signal.SIGKILL),
            "killed trial": partial(self.signal_one, "PPOTrainer", signal.SIGKILL),
            "segfault": partial(self.signal_one, "PPOTrainer", signal.SIGSEGV),
            "hung step": self.hang_a_step,
            "killed worker": partial(self.signal_one, "RemoteWorker", signal.SIGKILL),
            "frozen worker": partial(self.signal_one, "RemoteWorker", signal.SIGSTOP),
            "failed checkpoint writes": self.fail_checkpoint_writes,
            "failed journal writes": self.fail_journal_writes,
            "damaged checkpoint, killed trial": partial(self.damage_a_checkpoint, "trial"),
            "damaged checkpoint, SIGKILL": partial(self.damage_a_checkpoint, "driver"),
            "killed tracker": partial(self.signal_one, "tracking.follower", signal.SIGKILL),
            "frozen tracker": self.freeze_a_tracker,
            "locked MLflow store": self.lock_mlflow,
            "moved folder": partial(self.move, running=False),
            "folder moved while running": partial(self.move, running=True),
        }

    def run(self, count):
        faults = self.faults()
        names = (list(faults) * (count // len(faults)))[:count]  # so that each kind comes
        names += self.random.sample(list(faults), count - len(names))
        self.random.shuffle(names)
        self.start()
        for index, name in enumerate(names):
            self.wait_for_steps(0.8 * self.budget * STEPS * index / count)
            print(f"{time.strftime('%X')} {index + 1}: {name}", flush=True)
            faults[name]()
            if self.driver.poll() is not None:
                self.start()
        self.expect_exit(0)
        return Counter(names)

    def check(self):
        sweep, lines = self.sweep(), (self.folder / "journal.jsonl").read_text().splitlines()
        now = {name: [r.time for r in trial.results] for name, trial in sweep.trials.items()}
        assert now == self.ended, "a run was lost, changed or left unfinished"
        ends = Counter(e["trial"] for e in map(json.loads, lines) if e["event"] == "end")
        assert set(ends.values()) == {1}, "a run was repeated"
        assert sweep.recommendation, "there is no recommendation"
        load_policy(self.folder / "best")
        for read in READERS.values():
            assert_whole(read(self.folder), self.folder)
        print(
            f"{self.starts - 1} resumes; {Counter(t.status for t in sweep.trials.values())}; "
            f"{sum(t.retries for t in sweep.trials.values())} retries; "
            f"{sweep.steps_spent / STEPS:.1f} of {self.budget} runs spent; "
            f"{len(self.family)} processes seen, none left; both trackers equal the journal\n"
            f"{sweep.recommendation['text']}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--budget", type=int, default=32)
    parser.add_argument("--out", type=Path, default=Path("runs/chaos"))
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chaos = Chaos(options.out.resolve(), options.seed, options.budget)
    try:
        print(dict(chaos.run(options.faults)))
        chaos.check()
    finally:
        for process in [*chaos.descendants(), chaos.driver, *chaos.family]:
            send(process, signal.SIGKILL)


if __name__ == "__main__":
    main()
