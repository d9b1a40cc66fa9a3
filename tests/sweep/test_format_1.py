"""Folders that earlier releases wrote. They stand for users' files, and are never written again."""

import json
import shutil
from pathlib import Path

import pytest

from tune_rl import load_sweep
from tune_rl.analysis import plot_confirmation, write_report
from tune_rl.checkpoint import read_manifest
from tune_rl.records.reader import read_journal
from tune_rl.sweep import confirm_sweep, resume_sweep, train_policy

FOLDERS = Path(__file__).parent / "format_1_more"
FORMER = {"observation_filter": "NoFilter", "reward_filter": "NoFilter"}


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copytree(FOLDERS / name, tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random_confirmed", "auto_confirmed"])
def test_a_confirmed_sweep_opens_whole_and_reports(copied, name):
    folder = copied(name)
    old, confirmed = (
        json.loads((folder / f).read_text()) for f in ("summary.json", "confirm.json")
    )
    journal = (folder / "journal.jsonl").read_bytes()
    summary = resume_sweep(folder)
    assert (folder / "journal.jsonl").read_bytes() == journal
    assert summary["best"]["id"] == old["best"]["id"]
    assert {t["id"]: t["score"] for t in summary["trials"]} == {
        t["id"]: t["score"] for t in old["trials"]
    }
    sweep = load_sweep(folder)
    assert FORMER.items() <= sweep.best_config.items()
    shown = sorted(entry["values"] for entry in sweep.confirmation["configs"])
    assert shown == sorted(entry["values"] for entry in confirmed["configs"])
    assert plot_confirmation(sweep).lines
    assert write_report(sweep).stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize("name", ["random_unfinished", "auto_unfinished"])
def test_an_unfinished_sweep_goes_on_with_the_defaults_that_it_began_with(local_ray, copied, name):
    folder = copied(name)
    before = read_journal(folder).trials
    summary = resume_sweep(folder, progress=False)
    after = read_journal(folder).trials
    assert len(after) > len(before)
    assert {trial.status for trial in after.values()} <= {"finished", "pruned"}
    for old in before.values():
        assert old.status == "interrupted" or after[old.id].steps_spent == old.steps_spent
    searched = [json.dumps(t.role.values) for t in after.values() if t.role.stage == "search"]
    assert len(set(searched)) == len(searched)
    assert summary["recommendation"]["policy_score"] > 0

    confirm_sweep(folder, top=1, seeds=2, progress=False)
    default = next(
        t
        for t in read_journal(folder).trials.values()
        if t.role.stage == "confirm" and not t.searched
    )
    config = read_manifest(default.checkpoints[-1].location)["config"]
    assert (FORMER | {"lr": 3e-4}).items() <= config.items()
    assert config["adapt_env"] == (name == "auto_unfinished")
    final = train_policy(folder, folder.with_name("final"), progress=False)
    recommended = load_sweep(folder).best_config
    assert all(final["best"]["config"][key] == recommended[key] for key in (*FORMER, "lr"))
