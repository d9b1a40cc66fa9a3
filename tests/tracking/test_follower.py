import subprocess
import sys
import time

import psutil

from tests.records.journals import Driver
from tests.tracking.readback import assert_whole, wandb_runs
from tests.tracking.toys import followers
from tests.trainers import run_python
from tune_rl.tracking import supervisor
from tune_rl.tracking.settings import WandbSettings
from tune_rl.tracking.supervisor import Supervisor

DRIVER = """if True:
    import sys, time
    from tests.records.journals import Driver
    from tune_rl.tracking.settings import WandbSettings
    from tune_rl.tracking.supervisor import Supervisor

    driver = Driver(sys.argv[1])
    driver.start("a")
    supervisor = Supervisor(driver.folder, WandbSettings())
    supervisor.follow()
    time.sleep(600)
"""


def test_a_follower_and_wandbs_service_end_with_a_killed_driver(tmp_path):
    with subprocess.Popen([sys.executable, "-c", DRIVER, tmp_path]) as driver:
        try:
            while not list(tmp_path.glob("wandb/offline-*/*.wandb")):
                assert driver.poll() is None
                time.sleep(0.1)
            (follower,) = followers(driver.pid)
            processes = [follower, *follower.children()]
        finally:
            driver.kill()
    assert len(processes) > 1
    while any(map(is_alive, processes)):
        time.sleep(0.1)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_follower_that_dies_is_reported_and_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "_RESTART_S", 0)
    driver = Driver(tmp_path)
    driver.run("a", 1, 2)
    watching = Supervisor(tmp_path, WandbSettings())
    watching.follow()
    while not followers():
        time.sleep(0.1)
    followers()[0].kill()
    while not watching.failure:
        watching.poll(0.1)
    assert watching.failure == "its process ended"
    while watching.failure:
        watching.poll(0.1)
    driver.close()
    watching.ask_to_finish()
    watching.await_finish()
    assert (watching.failure, followers()) == (None, [])
    assert_whole(wandb_runs(tmp_path), tmp_path)


def test_a_follower_needs_no_ray_or_torch_and_sync_no_tracker():
    code = """
        import sys
        from tune_rl.tracking import sync

        print(sorted({"mlflow", "wandb"} & sys.modules.keys()), end=" ")
        import tune_rl.tracking.follower
        import tune_rl.tracking.mlflow.tracker
        import tune_rl.tracking.wandb.tracker

        print(sorted({"ray", "torch"} & sys.modules.keys()))
    """
    assert run_python(code) == "[] []"
