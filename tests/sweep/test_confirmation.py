import json
import math

import numpy as np
import pytest

from tests.analysis.scores import bimodal, normal
from tests.sweep.small import small_sweep
from tune_rl import ConfigError, DQNTrainer
from tune_rl.analysis.statistics import interquartile_mean
from tune_rl.cli import tables
from tune_rl.records.reader import read_journal
from tune_rl.sweep import confirm_sweep
from tune_rl.sweep.confirmation import _compare, _default_config, _first_unused_seed
from tune_rl.sweep.file.reading import read_plan


def test_reported_scores_come_from_seeds_that_the_search_never_saw(finished):
    search = (finished / "journal.jsonl").read_bytes()
    winner = json.loads((finished / "summary.json").read_text())["best"]
    report = confirm_sweep(finished, top=1, seeds=3, progress=False)
    assert json.loads((finished / "confirm.json").read_text()) == report
    assert report["seeds"] == [1000, 1001, 1002]
    entries = {entry["id"]: entry for entry in report["configs"]}
    assert set(entries) == {winner["id"], "default"}
    assert "lr" not in entries["default"]["config"]

    entry = entries[winner["id"]]
    trainer = DQNTrainer(config=winner["config"] | {"seed": 1001})
    assert entry["values"][1] == [trainer.train() for _ in range(4)][-1]["score"]
    assert entry["iqm"] == interquartile_mean(entry["values"])
    assert entry["interval"][0] <= entry["iqm"] <= entry["interval"][1]
    assert entry["search_value"] == winner["score"]
    assert "never used (1000 to 1002)" in next(tables.confirmation(report))

    assert confirm_sweep(finished, top=1, seeds=2, metric="score_auc")["metric"] == "score_auc"
    assert len(read_journal(finished / "confirm").trials) == 6
    assert (finished / "journal.jsonl").read_bytes() == search
    with pytest.raises(ConfigError, match="Did you mean 'score'"):
        confirm_sweep(finished, metric="scor")


def test_a_failed_run_counts_as_the_worst_and_ties_are_named():
    values = {
        "fragile": [30, 30, math.nan, math.nan, math.nan],
        "steady": [20, 21, 22, 23, 24],
        "default": [1, 2, 3, 4, 5],
        "similar": [19, 20, 21, 23, 25],
    }
    entries = {entry["id"]: entry for entry in _compare(values, sign=1)}
    assert list(entries) == ["steady", "similar", "fragile", "default"]
    assert entries["fragile"]["iqm"] == pytest.approx(32 / 3)
    assert not entries["fragile"]["tied_with_best"]
    assert entries["steady"]["probability_of_beating_default"] == 1
    assert (entries["similar"]["tied_with_best"], entries["default"]["tied_with_best"]) == (1, 0)
    lowest = _compare(values, sign=-1)[0]
    assert (lowest["id"], lowest["iqm"]) == ("default", 3)


def share_separated(samples):
    """How often `confirm` calls some config worse than the best."""
    reports = [
        _compare({"default": first} | dict(enumerate(rest)), sign=1)
        for first, *rest in samples.tolist()
    ]
    return np.mean([not all(entry["tied_with_best"] for entry in report) for report in reports])


@pytest.fixture
def few_resamples(monkeypatch):
    """The verdict does not use the intervals, which would take most of the time."""
    monkeypatch.setattr("tune_rl.analysis.statistics.RESAMPLES", 10)


@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize("scores", [normal, bimodal])
@pytest.mark.parametrize(("configs", "seeds"), [(2, 2), (2, 3), (4, 3), (4, 5)])
def test_identical_configs_are_rarely_told_apart(scores, configs, seeds):
    samples = scores(np.random.default_rng(0), (400, configs, seeds))
    assert share_separated(samples) <= 0.08  # 5%, and three standard errors


@pytest.mark.usefixtures("few_resamples")
@pytest.mark.parametrize(("seeds", "deviations"), [(2, 40), (3, 10), (5, 4), (10, 2)])
def test_a_clearly_worse_config_is_told_apart(seeds, deviations):
    samples = np.random.default_rng(0).normal(size=(50, 4, seeds))
    samples[:, 0] -= deviations
    assert share_separated(samples) >= 0.9


def test_new_seeds_lie_above_all_that_trials_used():
    plan = read_plan(small_sweep({"num_seeds": 3}, seed=999), {})
    assert _first_unused_seed(plan) == 2000
    plan = read_plan(small_sweep(space={"seed": {"randint": [0, 5000]}}), {})
    assert _first_unused_seed(plan) >= 5000


def test_the_default_config_has_no_remains_of_searched_schedules():
    plan = read_plan({"algorithm": "apex", "env": "CartPole-v1", "config": {"n_step": 2}}, {})
    assert _default_config(plan) == {"env": "CartPole-v1", "seed": 0, "n_step": 2}
