import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.toys import Counter
from tune_rl import EpisodeCallbacks, run_sweep
from tune_rl.envs.watchdog import HangError


class Stuck(Counter):
    """Waits for ever, through any error, at the place that `hang` names."""

    def __init__(self, config):
        super().__init__(config)
        self.hang = config.get("hang")

    def wait(self, place):
        while self.hang == place:
            try:
                time.sleep(60)
            except Exception:
                continue

    def reset(self, **kwargs):
        self.wait(f"reset {self.episode}")
        return super().reset(**kwargs)

    def step(self, action):
        self.wait("step")
        return super().step(action)


@pytest.mark.parametrize(
    "changes",
    [
        {"env_config": {"hang": "step"}},
        {"env_config": {"hang": "reset 0"}},
        {"env_config": {"hang": "reset 1"}},
        {"env_config": {"hang": "step"}, "callbacks": EpisodeCallbacks},
        {"env_config": {"hang": "reset 1"}, "callbacks": EpisodeCallbacks},
        {"evaluation_config": {"env_config": {"hang": "step"}}},
    ],
    ids=str,
)
def test_a_hang_is_timed_out_and_shown(build, changes):
    handler = signal.getsignal(signal.SIGUSR2)
    with pytest.raises(HangError, match=r"(?s)worker_timeout_s \(0.5 s\).*in wait\n +time.sleep"):
        build("ppo", env=Stuck, worker_timeout_s=0.5, **changes).train()
    assert signal.getsignal(signal.SIGUSR2) == handler
    assert "watchdog" not in [thread.name for thread in threading.enumerate()]


def test_neither_many_slow_steps_nor_a_slow_update_are_a_hang(build):
    class Slow(Counter):
        def step(self, action):
            time.sleep(0.04)
            return super().step(action)

    def slowly(batches, policies):
        time.sleep(1.6)
        return batches

    settings = {"num_envs_per_worker": 1, "timesteps_per_iteration": 0, "worker_timeout_s": 1}
    assert build("ppo", env=Slow, postprocess_batch=slowly, **settings).train()["score"] == 15


@pytest.mark.slow
@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])  # the second holds the GIL
def test_c_code_that_never_returns_ends_a_trials_process_with_its_stack(library):
    code = f"""
import ctypes
from tune_rl.envs import watchdog

def deadlock():
    libc, mutex = ctypes.{library}(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)

watchdog._GRACE_S = 1
with watchdog.watchdog(0.5, may_exit=True), watchdog.calling_env():
    deadlock()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200)
    assert done.returncode == 1
    assert "Timeout (" in done.stderr
    assert "in deadlock" in done.stderr


@pytest.mark.slow
def test_a_sweep_goes_on_after_a_trial_that_hangs(local_ray, tmp_path):
    sweep = {"algorithm": "ppo", "env": Stuck, "timesteps": 64, "max_retries": 0}
    sweep["config"] = {"train_batch_size": 64, "worker_timeout_s": 3}
    sweep["space"] = {"env_config.hang": {"grid": ["step", "nowhere"]}}
    summary = run_sweep(
        sweep, tmp_path, tracking={"mlflow": False}
    )  # its forecast meets the hang too
    hung, sound = sorted(summary["trials"], key=lambda trial: trial["status"])
    assert (hung["status"], sound["status"], sound["score"]) == ("failed", "finished", 15)
    assert "time.sleep(60)" in hung["error"]
