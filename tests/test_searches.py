import math
import runpy
import signal
import sys
from pathlib import Path

import pytest

from tune_rl import ConfigWarning, run_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.config.dicts import look_up
from tune_rl.records.reader import read_journal
from tune_rl.registry import ALGORITHMS
from tune_rl.schedules import schedule_value
from tune_rl.sweep import check_sweep
from tune_rl.sweep.file.settings import SweepSettings
from tune_rl.sweep.file.syntax import read_data

SEARCHES = Path(__file__).parent.parent / "searches"
RATE = "info/learner/default_policy/learner_stats/cur_lr"
FILES = sorted(SEARCHES.glob("*.yaml"))


def test_every_algorithm_has_a_ready_sweep():
    assert {SweepSettings.parse(read_data(file)).algorithm for file in FILES} == {
        *ALGORITHMS,
        "sb3_ppo:train",
    }


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_ready_sweep_runs_on_a_tiny_budget(local_ray, tmp_path, file):
    settings = SweepSettings.parse(read_data(file))
    tiny = {
        "timesteps": 2048,
        "trials": 1 if settings.grid else 2,
        "scheduler": settings.scheduler.type,
        "config": settings.config | {"timesteps_per_iteration": 1024, "evaluation_duration": 1},
    }
    if not settings.scheduler.is_population:  # so that one actor serves both trials
        tiny["max_concurrent_trials"] = 1
    if settings.is_auto:
        tiny |= {"config": {}, "trials": None, "budget": 2}
    else:
        tiny["tracking"] = {"mlflow": False}
    summary = run_sweep(file, tmp_path, progress=False, **tiny)
    assert summary["best"]["timesteps_total"] > 0
    assert math.isfinite(summary["recommendation"]["score"])
    trials = list(read_journal(tmp_path).trials.values())
    assert len({repr(trial.role.values) for trial in trials}) > 1 or settings.is_auto
    for trial in trials if "sb3" not in file.name else ():
        applied = read_manifest(trial.checkpoints[-1].location)["config"]
        for key in trial.role.values:
            asked = look_up(trial.checkpoints[-1].result.config, key)
            assert asked in (look_up(applied, key), "auto"), key
        rate = schedule_value(applied["lr_schedule"], applied["lr"], trial.timesteps)
        assert trial.last(RATE) == pytest.approx(rate)
    assert {trial["status"] for trial in summary["trials"]} <= {"finished", "pruned"}
    assert (tmp_path / "mlflow.db").exists() == settings.is_auto
    assert (tmp_path / "best" / ("model.zip" if "sb3" in file.name else "manifest.json")).exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "last_words"),
    [("tune_run_apex.py", "Its checkpoint: "), ("tune_run_pbt.py", "Score of the replay: ")],
)
def test_a_script_runs_on_a_tiny_budget(
    local_ray, tmp_path, monkeypatch, capsys, script, last_words
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, "4000", "2"])
    handler = signal.getsignal(signal.SIGINT)
    runpy.run_path(str(SEARCHES / script))
    signal.signal(signal.SIGINT, handler)
    assert last_words in capsys.readouterr().out


@pytest.mark.parametrize("file", sorted(SEARCHES.glob("published/*.yaml")), ids=lambda f: f.name)
def test_published_settings_are_valid(brief_forecast, file, recwarn):
    needs_an_extra = file.stem.endswith(("lunarlander", "hopper", "minatar"))
    stand_in = "CartPole-v1" if file.stem.startswith("dqn") else "Pendulum-v1"
    checked = check_sweep(file, **({"env": stand_in} if needs_an_extra else {}))
    assert checked["total_trials"] in (3, 5)
    assert not [warning for warning in recwarn if warning.category is ConfigWarning]
