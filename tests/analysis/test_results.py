import csv
import json
import shutil
from pathlib import Path

import pytest
from ray import tune

from tests.analysis.sweeps import HOSTILE, write_noise, write_pbt, write_race, write_sweep
from tests.records.journals import Driver
from tests.trainers import run_python, small
from tune_rl import ConfigError, DQNTrainer, load_sweep
from tune_rl.analysis.parameters import importances
from tune_rl.analysis.ranges import edge_warnings
from tune_rl.config.ranges import Range

FORMAT_1 = Path(__file__).parent.parent / "sweep" / "format_1"


def test_trials_are_ranked_and_history_is_tidy(tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, trials=4))
    assert sweep.trials.index.tolist() == ["t003", "t002", "t001", "t000"]
    assert sweep.trials["status"].tolist() == [*["finished"] * 3, "pruned"]
    assert sweep.trials.loc["t003", ["score", "config/lr"]].tolist() == pytest.approx([30, 0.01])
    rows = sweep.history.query("trial == 't003'")
    assert rows["timesteps_total"].tolist() == [100, 200, 300]
    assert rows["score"].tolist() == pytest.approx([10, 20, 30])
    assert (sweep.best_trial, sweep.best_config["lr"]) == ("t003", pytest.approx(0.01))
    assert load_sweep(tmp_path, mode="min").best_trial == "t001"
    with pytest.raises(ConfigError, match="Did you mean 'score'"):
        load_sweep(tmp_path, metric="scor")


def test_a_running_sweep_reads_with_replayed_steps_removed(tmp_path):
    driver = Driver(tmp_path)
    driver.start("a"), driver.train("a", 1)
    saved = driver.save("a")
    driver.train("a", 2), driver.start("a", origin=saved), driver.train("a", 3)
    sweep = load_sweep(tmp_path)
    assert sweep.history["score"].tolist() == [1, 3]
    assert repr(sweep) == "demo: 1 running."
    with pytest.raises(ConfigError, match="has finished"):
        sweep.best_config  # noqa: B018
    driver.close()


def test_a_pbt_winner_s_config_holds_its_history(tmp_path):
    sweep = load_sweep(write_pbt(tmp_path))
    assert sweep.best_config == {"lr": 0.1, "config_schedule": [[100, {"lr": 0.12}]]}
    assert sweep.history["donor"].dropna().tolist() == ["a"]


def test_a_moved_sweep_opens_and_acts_without_ray_or_pickle(tmp_path):
    code = """
        import sys
        from tune_rl.analysis import load_sweep

        unpickled = []
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and unpickled.append(_))
        sweep = load_sweep(sys.argv[1])
        print(len(sweep.history), unpickled, end=" ")  # before numba reads its own cache
        print(sweep.best_policy().compute_single_action([0] * 4) in (0, 1), "ray" in sys.modules)
    """
    printed = run_python(code, shutil.copytree(FORMAT_1, tmp_path / "moved"))
    assert printed == "2 [] True False"


@pytest.mark.slow
def test_a_plain_tune_run_folder_opens_after_a_move(local_ray, tmp_path):
    analysis = tune.run(
        DQNTrainer,
        config=small("dqn", lr=tune.grid_search([0.001, 0.01, -1])),
        stop={"timesteps_total": 128},
        name="plain",
        storage_path=str(tmp_path),
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        raise_on_failed_trial=False,
        verbose=0,
    )
    scores = {trial.trial_id: trial.last_result["score"] for trial in analysis.trials[:2]}
    folder = (tmp_path / "plain").rename(tmp_path / "moved")
    log = folder / Path(analysis.trials[0].path).name / "result.json"
    repeated = json.loads(log.read_text().splitlines()[1]) | {"iterations_since_restore": 1}
    log.write_text(log.read_text() + json.dumps(repeated) + '\n{"torn')

    sweep = load_sweep(folder)
    assert sweep.trials["status"].tolist() == ["finished", "finished", "failed"]
    assert sweep.trials["score"].dropna().to_dict() == scores
    assert "lr: should be greater" in sweep.trials["error"].iloc[-1]
    assert list(sweep.ranges) == ["lr"]
    assert sweep.history["timesteps_total"].tolist() == [64, 128] * 2
    assert sweep.best_policy().compute_single_action([0] * 4) in (0, 1)
    DQNTrainer.check(sweep.best_config)


def test_a_folder_without_a_sweep_is_named(tmp_path):
    with pytest.raises(ConfigError, match="holds no sweep"):
        load_sweep(tmp_path)


def test_names_and_values_stay_text_in_csv_and_in_jupyter(tmp_path):
    load_sweep(write_sweep(tmp_path / "a", name="=1+1")).to_csv(tmp_path / "trials.csv")
    with (tmp_path / "trials.csv").open() as file:
        row = next(csv.DictReader(file))
    assert (row["name"], row["config/tag"], float(row["score"])) == ("'=1+1", "'=1+1", 30)
    shown = load_sweep(write_sweep(tmp_path / "b", name=HOSTILE))._repr_html_()
    assert "&lt;img" in shown
    assert "<img" not in shown


@pytest.mark.parametrize(
    ("span", "value", "side"),
    [
        (Range("loguniform", (1e-4, 1e-2)), 1.2e-4, "lower"),
        (Range("loguniform", (1e-4, 1e-2)), 5e-4, None),
        (Range("loguniform", (1e-4, 1e-2)), 8e-3, "upper"),
        (Range("uniform", (0, 0.1)), 0.001, None),  # nothing lies below 0
        (Range("randint", (1, 5)), 4, "upper"),
        (Range("grid", (32, 128, 64)), 128, "upper"),
        (Range("choice", ("a", "b", "c")), "c", None),
    ],
)
def test_a_best_value_at_the_edge_of_its_range_gets_a_warning(span, value, side):
    tried = [(x, 9 - x if side == "upper" else x) for x in range(8)]
    found = list(edge_warnings({"key": value}, {"key": span}, {"key": tried}))
    assert [f"at the {side} edge" in line for line in found] == [True] * bool(side)
    against_the_trend = [(x, -place) for x, place in tried]
    assert not list(edge_warnings({"key": value}, {"key": span}, {"key": against_the_trend}))


def test_noise_seldom_earns_advice(tmp_path):
    sweeps = [load_sweep(write_noise(tmp_path / str(seed), seed)) for seed in range(40)]
    assert sum(bool(sweep.warnings) for sweep in sweeps) <= 5  # 5%, and over two standard errors
    assert sum(importances(sweep)[1] for sweep in sweeps) <= 5


def test_the_recommendation_wins_over_a_lucky_run_unless_the_question_changes(tmp_path):
    sweep = load_sweep(write_race(tmp_path))
    assert (sweep.best_trial, sweep.best_config) == ("t007", {"lr": 0.0128})
    assert repr(sweep).startswith("demo: 13 finished. Use t007.")
    assert sweep.trials.loc["t008", "config/algorithm"] == "dqn"
    assert [trial.id for trial in sweep.places] == [f"t{index:03d}" for index in range(7, -1, -1)]
    assert [line.partition(",")[0] for line in sweep.warnings] == ["The best lr"]
    lowest = load_sweep(tmp_path, mode="min")
    assert (lowest.recommendation, lowest.best_trial) == (None, "t000")
    assert "flattered" in repr(lowest)


def test_a_metric_of_unknown_direction_needs_a_mode(tmp_path):
    driver = Driver(tmp_path)
    driver.run("a", 1, loss=5.0)
    driver.run("b", 2, loss=9.0)
    driver.close()
    with pytest.raises(ConfigError, match="is a higher loss better"):
        load_sweep(tmp_path, metric="loss")
    assert load_sweep(tmp_path, metric="loss", mode="min").best_trial == "a"


@pytest.mark.slow
def test_without_a_journal_a_trial_that_reached_its_target_early_is_the_best(local_ray, tmp_path):
    def train(config):
        for step in range(1, 11):
            tune.report({"score": config["gain"] * step, "timesteps_total": step})

    stop, config = {"score": 20, "timesteps_total": 10}, {"gain": tune.grid_search([1, 10])}
    tune.run(train, config=config, stop=stop, storage_path=str(tmp_path), name="plain", verbose=0)
    sweep = load_sweep(tmp_path / "plain")
    assert sweep.trials["status"].tolist() == ["finished", "finished"]
    assert sweep.best_config == {"gain": 10}
