"""Keeps every test, and each process that it starts, on this machine and out of the real home."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Ray, MLflow and W&B read these on import, so they are set before any test module loads.
_home = Path(tempfile.mkdtemp(prefix="rl-", dir="/tmp"))
atexit.register(shutil.rmtree, _home, ignore_errors=True)
# Without this file, Ray asks cloud metadata addresses which provider it runs on.
(_home / "ray_bootstrap_config.yaml").write_text("{}")
for _name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "WANDB_API_KEY", "XDG_CACHE_HOME"):
    os.environ.pop(_name, None)
# Or each of the many processes that tests start would compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".cache" / "numba"))
os.environ.update(
    HOME=str(_home),
    PYTHONPATH=str(ROOT),  # lets Ray's workers import the tests' environments
    RAY_TMPDIR=str(_home),  # or `ray.init()` would join a cluster that the developer has running
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="file:///dev/null",
    MLFLOW_DISABLE_TELEMETRY="true",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_META="true",
    SDL_VIDEODRIVER="dummy",
    SDL_AUDIODRIVER="dummy",
    MPLBACKEND="agg",
    OMP_NUM_THREADS="1",  # the other core has tests of its own, so threads would only spin
)


@pytest.fixture
def local_ray():
    """A two-CPU Ray. It stays up for later tests, since a start takes seconds."""
    import ray

    if ray.is_initialized():
        return
    with pytest.MonkeyPatch.context() as settings:
        # Over hundreds of actors, looking for new logs and starting spare workers cost minutes.
        settings.setenv("RAY_LOG_MONITOR_MANY_FILES_THRESHOLD", "0")
        settings.setenv("RAY_enable_worker_prestart", "0")
        ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=2**29)


@pytest.fixture
def brief_forecast(monkeypatch):
    """A check still trains each config up to its first updates, but does not stay to time it."""
    monkeypatch.setattr("tune_rl.sweep.forecast._SECONDS_A_CONFIG", 0)


@pytest.fixture
def build(request):
    """Builds a small trainer, with Ray if it needs it, and stops it after the test."""
    from tests.trainers import small
    from tune_rl import get_trainer

    def built(algorithm, /, **changes):
        if changes.get("num_workers") or changes.get("num_learners"):
            request.getfixturevalue("local_ray")
        trainer = get_trainer(algorithm)(config=small(algorithm, **changes))
        request.addfinalizer(trainer.stop)
        return trainer

    return built
