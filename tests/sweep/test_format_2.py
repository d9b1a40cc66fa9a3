"""Folders in format 2. They stand for a user's, and are never rewritten."""

import shutil
from pathlib import Path

import pytest

from tune_rl import A2CTrainer, load_sweep
from tune_rl.checkpoint import read_manifest
from tune_rl.records.reader import read_journal
from tune_rl.sweep import resume_sweep

FOLDER = Path(__file__).parent / "format_2" / "a2c"
FORMER = {"lr": 1e-3, "train_batch_size": 128, "standardize_fields": []}


def test_a_sweep_opens_and_goes_on_with_the_defaults_that_it_began_with(local_ray, tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "sweep")
    assert not FORMER.items() <= A2CTrainer.config_class.defaults().items()
    assert FORMER.items() <= load_sweep(folder).best_config.items()

    resume_sweep(folder, trials=2, progress=False)
    for trial in read_journal(folder).trials.values():
        trained = read_manifest(trial.checkpoints[-1].location)["config"]
        assert FORMER.items() <= trained.items()
        assert trained["reward_filter"] == "MeanStdFilter"  # not the first revision's
    assert list(read_journal(folder).trials) == ["t000", "t001"]
    assert FORMER.items() <= load_sweep(folder).best_config.items()


@pytest.mark.slow
def test_runs_that_shared_a_replay_go_on_from_its_rounds(local_ray, tmp_path):
    """It was killed in the ninth of 90 rounds of 18 steps, with a budget of 2,000 steps."""
    folder = shutil.copytree(FOLDER.with_name("shared_killed"), tmp_path / "sweep")
    first_round = (folder / "shared_replay" / "round_000.safetensors").read_bytes()
    assert sorted(load_sweep(folder).trials.index) == ["default", "t000"]

    summary = resume_sweep(folder, progress=False)
    assert 1800 < summary["steps_spent"] < 2100
    trials = read_journal(folder).trials
    assert min(trials[name].timesteps for name in ("default", "t000")) >= 90 * 18
    assert (folder / "shared_replay" / "round_000.safetensors").read_bytes() == first_round
    assert read_manifest(folder / "best")["config"]["model"]["fcnet_activation"] == "relu"
