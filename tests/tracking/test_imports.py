import gc
import sys

import pytest
from ray.air._internal import usage

from tests.trainers import run_python
from tune_rl.tracking import JournalCallback
from tune_rl.tracking.imports import import_quickly


@pytest.mark.parametrize("collecting", [True, False])
@pytest.mark.parametrize("frozen", [True, False])
def test_the_garbage_collector_is_left_as_it_was(monkeypatch, collecting, frozen):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    (gc.enable if collecting else gc.disable)()
    (gc.freeze if frozen else gc.unfreeze)()
    try:
        import_quickly(["colorsys"])
        assert "colorsys" in sys.modules
        assert (gc.isenabled(), gc.get_freeze_count() > 0) == (collecting, frozen)
    finally:
        gc.enable()
        gc.unfreeze()


def test_a_file_that_the_user_left_open_is_still_flushed_at_exit(tmp_path):
    code = """
        import sys
        from tune_rl.tracking.imports import import_quickly

        def note(text):
            notes.write(text)

        notes = open(sys.argv[1], "w")
        import_quickly(["this"])
        note("kept")
    """
    run_python(code, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "kept"


@pytest.mark.parametrize("reporting", [True, False])
def test_ray_still_counts_callbacks_for_whoever_reports_usage(monkeypatch, reporting):
    recorded = []
    monkeypatch.setattr(usage, "record_extra_usage_tag", lambda key, value: recorded.append(value))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", str(int(reporting)))
    usage.tag_callbacks([JournalCallback()])
    assert recorded == ['{"CustomCallback": 1}'] * reporting


def test_sound_local_settings_are_checked_without_importing_a_tracker(folder):
    code = """
        import sys
        from ray.air._internal import usage
        from tune_rl.tracking import MLflowCallback, WandbCallback

        folder = sys.argv[1]
        store = f"sqlite:///{folder}/mlflow.db"
        callbacks = [MLflowCallback(store, folder=folder), WandbCallback(folder=folder)]
        usage.tag_callbacks(callbacks)
        for callback in callbacks:
            callback.check()
        print(sorted({"mlflow", "wandb"} & sys.modules.keys()))
    """
    assert run_python(code, folder) == "[]"
