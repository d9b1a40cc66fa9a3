import json

import pytest

from tests.analysis.sweeps import write_bandits, write_learners
from tests.records.journals import Driver, write_confirmation
from tests.tracking.readback import wandb_runs
from tests.tracking.toys import RECOMMENDATION, send
from tune_rl.errors import ConfigError
from tune_rl.tracking import wandb_report
from tune_rl.tracking.settings import WandbSettings, remember


def spec_of(report):
    """What `save` would send, after wandb-workspaces has validated it."""
    return json.loads(report._to_model().spec.model_dump_json(by_alias=True, exclude_none=True))


def test_every_panel_and_filter_names_something_that_the_runs_hold(tmp_path):
    driver = Driver(tmp_path, name="it's a sweep", mutates=True)
    info = {
        "learner": {"default_policy": {"learner_stats": {"cur_lr": 0.1}}},
        "epsilon_per_worker": {"worker_1": 0.4, "worker_2": 0.01},
        "return_per_worker": {"worker_1": 3, "worker_2": 9},
    }
    for trial, lr in (("a", 1e-4), ("b", 1e-2)):
        driver.start(trial, {"lr": lr, "explore": {"base": 0.4}}, searched=["lr", "explore.base"])
        driver.train(trial, lr, info=info)
        driver.end(trial)
    driver.close()
    send("wandb", tmp_path, project="apex")
    remember(tmp_path, WandbSettings(project="apex"))
    runs = wandb_runs(tmp_path)

    report = wandb_report(tmp_path, entity="team", publish=False)

    assert (report.project, report.entity) == ("apex", "team")
    assert report.blocks[0].text.startswith("b is ahead, with score 0.01")
    grids = {
        title.text: grid
        for title, grid in zip(report.blocks[1::2], report.blocks[2::2], strict=True)
    }
    board, curves, schedules, epsilons, parallel = grids.values()
    assert runs[""].series[f"{board.panels[0].table_name}.nrows"] == [(None, 2)]
    lines = [*curves.panels, *schedules.panels, epsilons.panels[0]]
    plotted = [metric.name for panel in lines for metric in panel.y]
    assert plotted == [
        "score",
        "learning_rate",
        "config/lr",
        "config/explore.base",
        "info/epsilon_per_worker/worker_1",
        "info/epsilon_per_worker/worker_2",
    ]
    assert {*plotted, *(panel.x for panel in lines)} <= set(runs["a"].series)
    columns = [(column.metric.name, bool(column.log)) for column in parallel.panels[0].columns]
    assert columns == [("lr", True), ("explore.base", False), ("score", False)]

    filters = [
        json.dumps(block["metadata"]["runSets"][0]["filters"])
        for block in spec_of(report)["blocks"]
        if block["type"] == "panel-grid"
    ]
    assert len(filters) == 5
    assert all(json.dumps(runs["a"].group) in condition for condition in filters)
    assert '"jobType"' in filters[0]
    assert runs["b"].id in filters[3]


def test_diagnostics_success_rates_and_a_confirmation_get_panels(tmp_path):
    write_confirmation(write_learners(tmp_path))
    send("wandb", tmp_path)
    blocks, runs = wandb_report(tmp_path, publish=False).blocks, wandb_runs(tmp_path)
    assert blocks[0].text.startswith("Use b, going by 3 seeds")
    tables, scores, diagnostics = (grid.panels for grid in blocks[2:7:2])
    rows = [runs[""].series[f"{t.table_name}.nrows"] for t in tables]
    assert rows == [[(None, 8)], [(None, 2)]]  # every run, and the two configs that were compared
    assert [panel.title for panel in scores] == ["score", "evaluation/success_rate"]
    assert [panel.title for panel in diagnostics] == ["Entropy", "Mean Q-value", "Gradient norm"]
    assert runs["b"].series[diagnostics[1].y[0].name] == [(200, 0.5), (300, 0.25)]


def test_a_bandits_shares_get_a_panel(tmp_path):
    report = wandb_report(write_bandits(tmp_path), publish=False)
    panels = [panel for grid in report.blocks[2::2] for panel in grid.panels]
    [shares] = (panel for panel in panels if "bandit" in getattr(panel, "title", ""))
    assert [metric.name for metric in shares.y] == [
        f"info/exploration_arms/{n}/share" for n in "01"
    ]


def test_a_sweep_without_results_still_has_a_report(tmp_path):
    Driver(tmp_path).run("a", status="failed")
    report = wandb_report(tmp_path, publish=False)
    assert "No trial has finished" in json.dumps(spec_of(report))


def test_a_recommendation_leads_the_report_as_plain_text(tmp_path):
    driver = Driver(tmp_path)
    driver.run("t000", 99)
    driver.run("t001", 12)
    driver.journal.recommend(RECOMMENDATION)
    driver.close()
    blocks = spec_of(wandb_report(tmp_path, publish=False))["blocks"]
    texts = [child["text"] for b in blocks if b["type"] == "paragraph" for child in b["children"]]
    assert [text for text in texts if text] == [RECOMMENDATION["text"]]


def test_publishing_without_an_account_is_refused(tmp_path):
    Driver(tmp_path).run("a", 1)
    with pytest.raises(ConfigError, match="wandb login"):
        wandb_report(tmp_path)
