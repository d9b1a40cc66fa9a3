import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from tune_rl import ConfigError, load_sweep, run_sweep
from tune_rl.analysis import write_report
from tune_rl.cli import main
from tune_rl.records.reader import read_journal
from tune_rl.sweep import check_sweep, confirm_sweep, extend_sweep, resume_sweep, train_policy
from tune_rl.sweep.file.reading import read_plan

CLIMB = {
    "algorithm": "tests.sweep.functions:climb",
    "env": "my own name",
    "timesteps": 100,
    "config": {"lr_schedule": {"kind": "mine"}, "env_config": {"table": np.arange(500.0)}},
    "space": {"num_epochs": {"randint": [1, 10]}},
    "points": [{"num_epochs": 1}],
    "searcher": "auto",
}


def other(name, **settings):
    sweep = {"algorithm": f"tests.sweep.functions:{name}", "env": "x", "space": {}}
    return sweep | {"tracking": {"mlflow": False}} | settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": None}, "space: is required"),
        ({"algorithm": ["ppo", CLIMB["algorithm"]]}, "a function is searched alone"),
        ({"searcher": "random", "scheduler": "pbt"}, "pbt changes running trials"),
        ({"checkpoint_interval": 5}, "reports its checkpoints itself"),
        ({"config": {"algorithm": "a2c"}}, "algorithm: the sweep uses this key itself"),
        ({"config": {"timesteps": 5}}, "timesteps: belongs at the top"),
        ({"algorithm": "tests.sweep.functions:two_arguments"}, "must take one argument"),
        ({"algorithm": "tests.sweep.functions:clim"}, "Did you mean 'climb'"),
    ],
)
def test_what_a_function_cannot_do_is_refused(changes, message):
    with pytest.raises(ConfigError, match=message):
        check_sweep(CLIMB | changes)


def test_resources_that_can_never_be_had_are_refused_at_once(local_ray, tmp_path):
    assert check_sweep(other("greedy"))["bundles"] == [{"CPU": 64}]
    with pytest.raises(ConfigError, match=r"needs 64 CPUs.*with_resources"):
        run_sweep(other("greedy"), tmp_path)


def test_check_shows_a_functions_trials(tmp_path):
    (tmp_path / "sweep.json").write_text(json.dumps(CLIMB | {"config": {}}))
    result = CliRunner().invoke(main, ["check", str(tmp_path / "sweep.json")])
    assert "num_epochs: uniform whole numbers, 1 to 9" in result.output
    assert result.exit_code == 0
    assert "Learning rate" not in result.output


@pytest.mark.slow
def test_a_function_is_searched_resumed_confirmed_reported_tracked_and_trained(local_ray, tmp_path):
    import mlflow

    summary = run_sweep(CLIMB, tmp_path / "first", budget=12, progress=False)
    assert 1000 < summary["steps_spent"] <= 1200
    out = shutil.move(tmp_path / "first", tmp_path / "out")
    summary = resume_sweep(out, budget=20, progress=False)
    advice = summary["recommendation"]
    assert (advice["config"]["num_epochs"], advice["verdict"]) == (7, "better")
    assert advice["score"] == pytest.approx(100.1, abs=0.1)
    assert advice["default_score"] == pytest.approx(40.1, abs=0.1)
    assert "pruned" in {trial["status"] for trial in summary["trials"]}
    assert not (out / "best").exists()
    first = read_journal(out).trials["default"]
    assert first.results[1].value("score_auc") == pytest.approx(6)

    ranked = confirm_sweep(out, top=1, seeds=3, progress=False)["configs"]
    assert [round(each["score"]) for each in ranked] == [100, 40]
    assert "num_epochs" in write_report(load_sweep(out)).read_text()
    client = mlflow.MlflowClient(f"sqlite:///{out}/mlflow.db")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert len([run for run in runs if "score" in run.data.metrics]) >= len(summary["trials"])
    assert any("confirm/default/score" in run.data.metrics for run in runs)
    warm = read_plan(CLIMB | {"points": [], "warm_start": str(out)}, {}).settings
    assert (warm.function_defaults, warm.points[1]) == ({"num_epochs": 5}, {"num_epochs": 7})
    with pytest.raises(ConfigError, match="tune-rl train"):
        extend_sweep(out)

    (trial,) = train_policy(out, tmp_path / "final", timesteps=900, progress=False)["trials"]
    assert (trial["timesteps_total"], round(trial["score"])) == (900, 100)


@pytest.mark.slow
def test_a_function_goes_on_from_its_own_checkpoint(local_ray, tmp_path):
    (tmp_path / "flag").touch()
    sweep = other("crash_once", config={"flag": str(tmp_path / "flag")})
    summary = run_sweep(sweep, tmp_path / "out", progress=False)
    assert (summary["best"]["status"], summary["steps_spent"]) == ("finished", 40)
    trial = read_journal(tmp_path / "out").trials["t000"]
    assert [result.value("began_at") for result in trial.results] == [0, 0, 2, 2]
    assert trial.last("score_auc") == 2.5
    assert (tmp_path / "out" / "best" / "state.json").read_text() == "4"


@pytest.mark.slow
def test_a_function_that_reports_no_score_is_told_what_to_report(local_ray, tmp_path):
    sweep = other("forgetful", space={"reports": {"grid": [True, False]}})
    errors = [trial["error"] for trial in run_sweep(sweep, tmp_path, progress=False)["trials"]]
    assert sorted(error.split("algorithm: ")[1] for error in errors) == [
        "the function must give tune.report a number as 'score', not None.",
        "the function returned before it reported a step.",
    ]
