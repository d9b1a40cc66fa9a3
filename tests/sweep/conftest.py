import shutil

import pytest

from tests.sweep.small import small_sweep


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    return tmp_path_factory.mktemp("first") / "sweep"


@pytest.fixture
def finished(local_ray, first_run, tmp_path):
    """A copy, and so a moved one, of a finished `small_sweep()`."""
    from tune_rl import run_sweep

    if not first_run.exists():
        run_sweep(small_sweep(), first_run, progress=False)
    return shutil.copytree(first_run, tmp_path / "moved")
