import csv
import io
import math

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from ray import tune

from tests.analysis.sweeps import HOSTILE
from tests.records.journals import Driver
from tests.trainers import small
from tune_rl import ConfigError, PPOTrainer, load_sweep, stats
from tune_rl.analysis import compare, plot_scores, write_report
from tune_rl.cli import main


def write_grid(folder, groups, key="shape", env="A", first_seed=0, **options):
    """`groups` has each value's final scores, one a seed. Halfway, a run has half its score."""
    driver = Driver(folder, **options)
    for value, scores in groups.items():
        for seed, score in enumerate(scores, first_seed):
            trial, config = f"t{len(driver.latest)}{env}", {key: value, "seed": seed, "env": env}
            driver.start(trial, config, searched=[key, "seed"])
            if score in ("pruned", "failed"):
                driver.train(trial, 1000 if score == "pruned" else -8)
                driver.end(trial, score)
            else:
                driver.train(trial, score / 2, score)
                driver.end(trial)
    driver.close()
    return folder


def write_tasks(folder):
    """On one scale, `a` has 0.8 and 1 on both tasks, and `b` 0 and 0.2, then 0 and 0.6."""
    write_grid(folder / "small", {"a": [8, 10], "b": [0, 2]}, "algorithm", "Small")
    write_grid(folder / "large", {"a": [900, 1100], "b": [100, 700]}, "algorithm", "Large")
    return folder / "small", folder / "large"


def printed(*words, status=0):
    result = CliRunner().invoke(main, ["compare", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_table_has_hand_computed_numbers(tmp_path):
    table = compare(write_grid(tmp_path, {"low": [1, 2, 3, 4, 10], "high": [4, 11, 12, 13, 20]}))
    assert list(table["shape"]) == ["high", "low"]
    low = table.iloc[1]
    assert (low["runs"], low["seeds"], low["timesteps"]) == (5, 5, 200)
    assert (low["mean"], low["iqm"]) == (4, 3)
    reach = 2.7764 * math.sqrt(12.5 / 5)
    assert [low["low"], low["high"]] == pytest.approx([4 - reach, 4 + reach], abs=1e-3)
    assert low["iqm_low"] < 3 < low["iqm_high"]
    assert list(table["probability_of_beating_best"]) == pytest.approx([0.5, 1.5 / 25])
    assert list(table["is_behind_best"]) == [False, True]
    assert low["note"] == "too few seeds"


def test_a_pruned_run_is_left_out_and_a_failed_one_is_the_worst(tmp_path):
    groups = {"pruned": ["pruned", "pruned"], "cut": [4, "pruned"], "fails": [20, "failed"]}
    table = compare(load_sweep(write_grid(tmp_path, groups)), by="shape").set_index("shape")
    assert table["runs"].to_dict() == {"fails": 2, "cut": 1, "pruned": 0}
    assert list(table["mean"]) == pytest.approx([6, 4, math.nan], nan_ok=True)
    assert math.isnan(table.loc["cut", "low"])
    assert "1 unfinished run left out" in table.loc["cut", "note"]
    assert "1 failed run counted as the worst" in table.loc["fails", "note"]


def test_an_extended_run_counts_at_its_planned_length(tmp_path):
    write_grid(tmp_path, {"a": [2, 4]})
    driver = Driver(tmp_path)
    driver.start("t0A", {"shape": "a", "seed": 0, "env": "A"})
    driver.latest["t0A"]["training_iteration"] = 2
    driver.train("t0A", 100), driver.end("t0A"), driver.close()
    assert compare(tmp_path, by="shape")["mean"][0] == 3


def test_runs_on_one_seed_count_once_for_the_interval(tmp_path):
    [row] = compare(write_grid(tmp_path, {1: [0, 10], 2: [2, 12]}), by="sweep").to_dict("records")
    assert (row["runs"], row["seeds"], row["mean"]) == (4, 2, 6)
    assert row["high"] == pytest.approx(6 + 12.706 * 5, abs=0.01)


def test_folders_of_one_grid_pool_their_seeds(tmp_path):
    first = write_grid(tmp_path / "x" / "run", {"a": [1] * 5, "b": [0] * 5})
    second = write_grid(tmp_path / "y" / "run", {"a": [3] * 5}, first_seed=5)
    table = compare([first, load_sweep(second)])
    assert table[["shape", "seeds", "mean", "note"]].to_numpy().tolist() == [
        ["a", 10, 2, ""],
        ["b", 5, 0, "too few seeds"],
    ]
    assert list(compare([first, second], by="sweep")["sweep"]) == ["y/run", "x/run"]


def test_a_metric_to_lower_puts_the_lowest_first(tmp_path):
    table = compare(write_grid(tmp_path, {"a": [5, 6, 7, 8], "b": [1, 2, 3, 4]}, mode="min"))
    columns = ["shape", "mean", "probability_of_beating_best", "is_behind_best"]
    assert table[columns].to_numpy().tolist() == [["b", 2.5, 0.5, False], ["a", 6.5, 0, True]]


def test_tasks_go_onto_one_scale_unless_they_are_a_key(tmp_path):
    folders = write_tasks(tmp_path)
    table = compare(folders)
    assert list(table["algorithm"]) == ["a", "b"]
    assert [*table["mean"], *table["iqm"]] == pytest.approx([0.9, 0.2, 0.9, 0.1])
    assert (table["low"] < table["mean"]).all()
    raw = compare(folders, by="algorithm,env")
    assert list(raw["mean"]) == [1000, 400, 9, 1]
    assert list(raw["probability_of_beating_best"]) == [0.5, 0, 0.5, 0]


def test_a_group_that_lacks_a_task_gets_no_aggregate(tmp_path):
    folders = *write_tasks(tmp_path), write_grid(tmp_path / "c", {"c": [9]}, "algorithm", "Small")
    last = compare(folders).iloc[-1]
    assert (last["algorithm"], last["note"]) == ("c", "lacks Large")
    assert math.isnan(last["mean"])


@pytest.mark.parametrize("tasks", [1, 4])
def test_few_tables_of_equal_groups_call_any_group_behind(tasks):
    rng, groups, wrong = np.random.default_rng(0), 4, 0
    for _ in range(300):
        scores = sorted(rng.normal(size=(groups, tasks, 6)), key=np.mean)
        chances = [stats.stratified_rank_test(scores[-1], each) for each in scores[:-1]]
        wrong += min(chances) <= stats.ALPHA / (groups * (groups - 1))
    assert 0 < wrong <= 15


@pytest.mark.parametrize("statistic", [stats.mean_over_tasks, stats.iqm_over_tasks])
@pytest.mark.parametrize("tasks", [1, 4])
def test_the_bootstrap_covers_with_five_seeds(statistic, tasks):
    rng = np.random.default_rng(0)
    found = [stats.stratified_interval(rng.normal(size=(tasks, 5)), statistic) for _ in range(200)]
    assert 0.92 <= np.mean([each.low < 0 < each.high for each in found]) < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "shap"}, "no trial has a value for 'shap'. Did you mean 'shape'"),
        ({"by": []}, "at least one key"),
        ({"metric": "scor"}, "Did you mean 'score'"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises(ConfigError, match=message):
        compare(write_grid(tmp_path, {"a": [1]}), **arguments)


def test_sweeps_that_cannot_be_compared_are_refused(tmp_path):
    up, down = (write_grid(tmp_path / mode, {"a": [1]}, mode=mode) for mode in ("max", "min"))
    cut = write_grid(tmp_path / "cut", {"a": ["pruned"]})
    for sweeps, message in [([up, up], "twice"), ([up, down], "seek"), (cut, "No trial has fin")]:
        with pytest.raises(ConfigError, match=message):
            compare(sweeps)


def test_each_group_has_a_labelled_curve_that_ends_at_its_mean(tmp_path):
    sweep = load_sweep(write_grid(tmp_path, {"_b": [2, 4], "a": [20, "failed", "pruned"]}))
    ax = plot_scores(sweep, by="shape", ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "_b"]
    assert [line.get_xydata().tolist() for line in ax.lines] == [
        [[100, 1], [200, 6]],
        [[100, 1.5], [200, 3]],
    ]
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(15.706, abs=0.01)


def test_the_command_prints_a_table_by_task_and_the_aggregate(tmp_path):
    text = printed(*write_tasks(tmp_path), "--figure", tmp_path / "curves.pdf")
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "algorithm Large Small" in rows
    assert "a 1,000.0 (-270.6 to 2,270.6) 9 (-3.71 to 21.7)" in rows
    assert any(row.startswith("b 4 2 0.2 (") for row in rows)
    assert (tmp_path / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert "Cannot write" in printed(tmp_path / "small", "--figure", tmp_path / "a.b", status=2)


def test_each_format_escapes_the_users_text(tmp_path):
    folder = write_grid(tmp_path, {"=a|b_c%": [1, 2], HOSTILE: [0, 1]})
    assert r"| =a\|b\_c% | 2 | 2 | 1.5 (" in printed(folder, "--format", "markdown")
    assert r"=a|b\_c\% & 2 & 2 & 1.5 (" in printed(folder, "--format", "latex")
    best = next(csv.DictReader(io.StringIO(printed(folder, "--format", "csv"))))
    assert (best["shape"], best["mean"]) == ("'=a|b_c%", "1.5")
    page = write_report(load_sweep(folder)).read_text()
    assert "</h1>\n<p>Final score, with 95% intervals over seeds." in page
    assert "<td>1.5 (-4.85 to 7.85)</td>" in page
    assert HOSTILE not in page


@pytest.mark.slow
def test_it_agrees_with_pandas_on_a_plain_tune_grid(local_ray, tmp_path):
    schedules = tune.grid_search([None, {"shape": "cosine", "steps": 128}])
    grid = small("ppo", lr_schedule=schedules, seed=tune.grid_search([0, 1, 2]))
    stop = {"timesteps_total": 128}
    run = tune.run(PPOTrainer, config=grid, stop=stop, storage_path=tmp_path, reuse_actors=True)
    shapes = [(each.config["lr_schedule"] or {"shape": "constant"})["shape"] for each in run.trials]
    means = run.results_df["score"].groupby(shapes).mean()
    table = compare(run.experiment_path, by="lr_schedule.shape").set_index("lr_schedule.shape")
    assert table["mean"].to_dict() == pytest.approx(means.to_dict())
    assert list(table["seeds"]) == [3, 3]
    assert len(compare(run.experiment_path)) == 2
